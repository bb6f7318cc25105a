#include "engines/openvino/support.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "base/numbers.h"
#include "primitives/elements.h"

namespace fusewright::openvino {
namespace {

constexpr int64_t kMostExactInteger = int64_t{1} << 24;

// clang-format off
/// These make no integer larger than those that they read, or than a size.
constexpr auto kMovingOps = std::to_array<std::string_view>({
    "And", "ArgMax", "ArgMin", "Cast", "CastLike", "Concat", "ConstantOfShape", "DepthToSpace", "DequantizeLinear",
    "DynamicQuantizeLinear", "Equal", "Expand", "Flatten", "Gather", "GatherElements", "GatherND", "Greater",
    "GreaterOrEqual", "Identity", "Less", "LessOrEqual", "Not", "Or", "Pad", "QLinearConv", "QLinearMatMul", "QuantizeLinear", "Reshape",
    "ScatterElements", "ScatterND", "Shape", "Size", "Slice", "SpaceToDepth", "Split", "Squeeze", "Tile", "TopK", "Transpose",
    "Trilu", "Unsqueeze", "Where", "Xor"});

/// These are taken for floats, and for sizes.
constexpr auto kComputingOps = std::to_array<std::string_view>({
    "Abs", "Acos", "Acosh", "Add", "Asin", "Asinh", "Atan", "Atanh", "AveragePool", "BatchNormalization", "Ceil", "Celu",
    "Clip", "Conv", "ConvTranspose", "Cos", "Cosh", "CumSum", "Div", "Dropout", "Einsum", "Elu", "Erf", "Exp", "Floor",
    "Gelu", "Gemm", "GlobalAveragePool", "GlobalMaxPool", "GridSample", "GroupNormalization", "HardSigmoid", "HardSwish",
    "InstanceNormalization", "IsInf", "IsNaN", "LRN", "LayerNormalization", "LeakyRelu", "Log", "LogSoftmax", "MatMul",
    "Max", "MaxPool", "Mean", "Min", "Mish", "Mod", "Mul", "Neg", "PRelu", "Pow", "Range", "Reciprocal", "ReduceL1", "ReduceL2",
    "ReduceMax", "ReduceMean", "ReduceMin", "ReduceProd", "ReduceSum", "ReduceSumSquare", "Relu", "Resize", "Round",
    "Selu", "Sigmoid", "Sign", "Sin", "Sinh", "Softmax", "Softplus", "Softsign", "Sqrt", "Sub", "Sum", "Tan", "Tanh",
    "ThresholdedRelu"});
// clang-format on

bool is_wide_integer(DType type) { return type == DType::Int32 || type == DType::Int64; }

/// It computes the others in one of these, and so drops their range or their rounding.
bool has_own_arithmetic(DType type) {
  return type == DType::Float32 || type == DType::Bool || type == DType::Int8 || type == DType::UInt8 ||
         is_wide_integer(type);
}

/// The elements may be unaligned.
std::optional<int64_t> first_inexact(const Tensor& tensor) {
  for (int64_t index = 0; is_wide_integer(tensor.type()) && index < tensor.elements(); ++index) {
    const auto element = prim::load_element<int64_t>(tensor, index);
    if (element > kMostExactInteger || element < -kMostExactInteger) return element;
  }
  return std::nullopt;
}

std::optional<std::string> value_refusal(const NodeInfo& node, const ValueInfo& value) {
  const bool is_weight_code = node.op == "DequantizeLinear" && value.is_constant && !is_float(value.type);
  if (!has_own_arithmetic(value.type) && !is_weight_code) return fmt::format("it has no {}", name_of(value.type));
  // The ends of a slice may saturate, and a bias's codes become floats anyway.
  if (value.elements && node.op != "Slice" && !is_weight_code && first_inexact(*value.elements))
    return fmt::format("it would round the integers of '{}'", value.name);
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
  if (result && result->is_data && result->type != DType::Float32 && result->type != DType::Bool) {
    if (computes) return "its integer arithmetic may round";
    if (node.op.starts_with("Cast") && node.inputs[0]->type == DType::Float32) return "it would round the integers";
  }
  return std::nullopt;
}

void require_exact_integers(const Tensor& input, std::string_view name) {
  if (const std::optional<int64_t> element = first_inexact(input))
    throw Declined(fmt::format("'{}' holds {}, which OpenVINO would round", name, *element));
}

}  // namespace fusewright::openvino
