#include "engines/openvino/support.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <set>

#include "base/numbers.h"
#include "base/scans.h"
#include "primitives/elements.h"

namespace fusewright::openvino {
namespace {

constexpr int64_t kMostExactInteger = int64_t{1} << 24;

// clang-format off
/// These make no integer larger than those that they read, or than a size.
constexpr auto kMovingOps = std::to_array<std::string_view>({
    "And", "Cast", "CastLike", "Concat", "ConstantOfShape", "DepthToSpace", "DequantizeLinear", "Equal", "Expand",
    "Flatten", "Gather", "Greater", "GreaterOrEqual", "Identity", "Less", "LessOrEqual", "Not", "Or", "Pad",
    "QLinearConv", "QLinearMatMul", "QuantizeLinear", "Reshape", "Shape", "Size", "Slice", "Split", "Squeeze",
    "Transpose", "Trilu", "Unsqueeze", "Where", "Xor"});

/// These are taken for floats.
constexpr auto kComputingOps = std::to_array<std::string_view>({
    "Abs", "Acos", "Acosh", "Add", "Asin", "Asinh", "Atan", "Atanh", "AveragePool", "BatchNormalization", "Ceil",
    "Clip", "Conv", "ConvTranspose", "Cos", "Cosh", "CumSum", "Div", "Dropout", "Einsum", "Elu", "Erf", "Floor",
    "Gelu", "Gemm", "GlobalAveragePool", "GridSample", "GroupNormalization", "HardSigmoid", "HardSwish",
    "InstanceNormalization", "IsInf", "IsNaN", "LRN", "LayerNormalization", "LeakyRelu", "Log", "LogSoftmax", "MatMul",
    "Max", "MaxPool", "Mean", "Min", "Mish", "Mul", "Neg", "PRelu", "Pow", "Range", "Reciprocal", "ReduceL1",
    "ReduceL2", "ReduceMean", "ReduceProd", "ReduceSum", "ReduceSumSquare", "Relu", "Resize", "Round", "Selu",
    "Sigmoid", "Sign", "Sin", "Sinh", "Softmax", "Softplus", "Softsign", "Sqrt", "Sub", "Sum", "Tan", "Tanh"});

/// And these for sizes too, which they cannot make much larger.
constexpr auto kOpsOnSizes = std::to_array<std::string_view>({"Add", "Div", "Max", "Min", "Neg", "Range", "Sub"});

// clang-format on

bool is_wide_integer(DType type) { return type == DType::Int32 || type == DType::Int64; }

/// It computes the others in one of these, and so drops their range or their rounding.
bool has_own_arithmetic(DType type) {
  return type == DType::Float32 || type == DType::Bool || type == DType::Int8 || type == DType::UInt8 ||
         is_wide_integer(type);
}

std::optional<int64_t> first_inexact(const Tensor& tensor) {
  return first_outside(tensor, -kMostExactInteger, kMostExactInteger);
}

std::optional<std::string> value_refusal(const NodeInfo& node, const ValueInfo& value) {
  const bool is_weight_code = node.op == "DequantizeLinear" && value.is_constant && !is_float(value.type);
  if (!has_own_arithmetic(value.type) && !is_weight_code) return fmt::format("it has no {}", name_of(value.type));
  // The ends of a slice may saturate, and a bias's codes become floats anyway.
  if (value.elements && node.op != "Slice" && !is_weight_code && first_inexact(*value.elements))
    return fmt::format("it would round the integers of '{}'", value.name);
  return std::nullopt;
}

/// Whether the attribute is there, with another value.
bool differs(const NodeInfo& node, std::string_view name, const auto& usual) {
  const auto found = node.attributes.find(name);
  const auto* const value =
      found == node.attributes.end() ? nullptr : std::get_if<std::decay_t<decltype(usual)>>(&found->second);
  return value != nullptr && *value != usual;
}

bool has_no_negative_pads(const NodeInfo& node) {
  const auto is_negative = [](int64_t amount) { return amount < 0; };
  if (const auto pads = node.attributes.find("pads"); pads != node.attributes.end())
    return std::ranges::none_of(std::get<std::vector<int64_t>>(pads->second), is_negative);
  const std::optional<Tensor>& pads = node.inputs.at(1)->elements;
  return pads && std::ranges::none_of(prim::elements_of<int64_t>(*pads), is_negative);
}

std::optional<std::string> form_refusal(const NodeInfo& node) {
  if (node.op == "Not" && node.inputs[0]->type != DType::Bool) return "it takes an integer for a truth";
#ifdef __x86_64__
  if (node.op == "Softsign" && !__builtin_cpu_supports("avx2")) return "its code for SSE is wrong";
#endif
  if (node.op == "GridSample" && node.inputs[0]->type == DType::Bool) return "it interpolates no truths";
  if (node.op == "Pad" && !has_no_negative_pads(node)) return "it crashes if a pad is negative";
  if (node.op == "Conv" && node.inputs[0]->shape.size() > 4) return "it gets the padding of some volumes wrong";
  if (node.op == "AveragePool" && differs(node, "ceil_mode", int64_t{0}) &&
      differs(node, "count_include_pad", int64_t{0}))
    return "it counts what hangs over the padding";
  if (node.op == "Resize" && (differs(node, "antialias", int64_t{0}) || differs(node, "exclude_outside", int64_t{0}) ||
                              differs(node, "keep_aspect_ratio_policy", std::string("stretch"))))
    return "it ignores one of the attributes";
  return std::nullopt;
}

}  // namespace

std::optional<std::string> refusal(const NodeInfo& node) {
  const bool computes = std::ranges::count(kComputingOps, node.op) > 0;
  if (!node.domain.empty() || (!computes && std::ranges::count(kMovingOps, node.op) == 0))
    return fmt::format("{} is not among its tested ops", node.op);
  for (const auto* const values : {&node.inputs, &node.outputs}) {
    for (const std::optional<ValueInfo>& value : *values) {
      if (std::optional<std::string> reason = value ? value_refusal(node, *value) : std::nullopt) return reason;
    }
  }
  const std::optional<ValueInfo>& result = node.outputs[0];
  if (result && result->type != DType::Float32) {
    const bool is_size = !result->is_data && std::ranges::count(kOpsOnSizes, node.op) > 0;
    if (computes && result->type != DType::Bool && !is_size) return "its integer arithmetic may round";
    if (node.op.starts_with("Cast") && node.inputs[0]->type == DType::Float32)
      return "it casts NaN and large floats otherwise";
  }
  return form_refusal(node);
}

bool may_fuse_loops(std::span<const NodeInfo> nodes) {
  // Attention tests its softmax for NaN, and that operand comes from memory.
  std::set<std::string_view> stored;
  return std::ranges::all_of(nodes, [&](const NodeInfo& node) {
    if (node.op == "Softmax") stored.insert(node.outputs[0]->name);
    return (node.op != "IsNaN" && node.op != "IsInf") || stored.contains(node.inputs[0]->name);
  });
}

void require_exact_integers(const Tensor& input, std::string_view name) {
  if (const std::optional<int64_t> element = first_inexact(input))
    throw Declined(fmt::format("'{}' holds {}, which OpenVINO would round", name, *element));
}

}  // namespace fusewright::openvino
