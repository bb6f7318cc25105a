#include "primitives/program.h"

#include <algorithm>
#include <array>

#include "base/numbers.h"
#include "base/overloaded.h"
#include "primitives/elements.h"

namespace fusewright::prim {
namespace {

constexpr auto kScalarOpNames = std::to_array<std::string_view>(
    {"cast", "bitcast", "neg",  "abs",        "not",         "floor", "ceil",        "round",      "sqrt",
     "exp",  "log",     "tanh", "erf",        "sigmoid",     "expm1", "log1p",       "sin",        "cos",
     "tan",  "asin",    "acos", "atan",       "sinh",        "cosh",  "asinh",       "acosh",      "atanh",
     "add",  "sub",     "mul",  "div",        "rem",         "pow",   "log_add_exp", "min",        "max",
     "and",  "or",      "xor",  "shift_left", "shift_right", "equal", "less",        "less_equal", "select"});
static_assert(kScalarOpNames.size() == static_cast<size_t>(ScalarOp::Select) + 1);

constexpr auto kOperationNames =
    std::to_array<std::string_view>({"input", "literal", "sizes", "iota", "map", "reduce", "view", "reshape", "concat",
                                     "pad", "gather", "scatter", "scan", "sort", "matmul", "conv", "dequantize"});
static_assert(kOperationNames.size() == std::variant_size_v<Operation>);

template <class Items, class Describe>
std::string join(const Items& items, const Describe& describe) {
  std::string text;
  for (const auto& item : items) text += (text.empty() ? "" : ",") + describe(item);
  return text;
}

std::string list(const Dims& dims) {
  return "[" + join(dims, [](Dim dim) { return to_string(dim); }) + "]";
}

std::string first_elements(const Tensor& tensor) {
  constexpr int64_t kShown = 6;
  std::vector<std::string> shown;
  for (int64_t index = 0; index < std::min(tensor.elements(), kShown); ++index) {
    with_wide_type(tensor.type(), [&]<class Wide>() {
      const auto value = load_element<Wide>(tensor, index);
      shown.push_back(is_float(tensor.type()) ? fmt::format("{:.8g}", static_cast<double>(value))
                                              : fmt::to_string(value));
    });
  }
  return fmt::format("[{}{}]", fmt::join(shown, ","), tensor.elements() > kShown ? ",..." : "");
}

std::string describe_axis(const View::Axis& axis) {
  if (axis.source == View::kBroadcast) return "_";
  return axis.step == 1 ? std::to_string(axis.source) : fmt::format("{}*{}", axis.source, axis.step);
}

std::string attributes(const Operation& operation) {
  return std::visit(
      Overloaded{
          [](const Input& input) { return fmt::format(" {}", input.index); },
          [](const Literal& literal) { return " " + first_elements(literal.value.tensor); },
          [](const Sizes& sizes) { return " " + list(sizes.elements); },
          [](const Reduce& reduce) {
            return fmt::format(" {} axes=[{}]", name_of(reduce.op), fmt::join(reduce.axes, ","));
          },
          [](const View& view) {
            return fmt::format(" axes=[{}] starts={}", join(view.axes, describe_axis), list(view.starts));
          },
          [](const Concat& concat) { return fmt::format(" axis={}", concat.axis); },
          [](const Pad& pad) { return fmt::format(" before={} after={}", list(pad.before), list(pad.after)); },
          [](const Scatter& scatter) {
            return fmt::format(" {}", scatter.combine ? name_of(*scatter.combine) : "store");
          },
          [](const Scan& scan) { return fmt::format(" {}", name_of(scan.op)); },
          [](const Sort& sort) { return std::string(sort.descending ? " descending" : " ascending"); },
          [](const Conv& conv) {
            return fmt::format(" groups={} strides=[{}] dilations=[{}] before={} after={}", conv.groups,
                               fmt::join(conv.strides, ","), fmt::join(conv.dilations, ","), list(conv.before),
                               list(conv.after));
          },
          [](const Dequantize& form) {
            return fmt::format(" axis={} block={} bits={}{}", form.axis, form.block, form.bits,
                               form.allows_rounding ? " allows_rounding" : "");
          },
          [](const auto&) { return std::string(); },
      },
      operation);
}

std::string references(const std::vector<ValueId>& ids) {
  return "(" + join(ids, [](ValueId id) { return fmt::format("%{}", id); }) + ")";
}

}  // namespace

std::string_view name_of(ScalarOp op) { return kScalarOpNames.at(static_cast<size_t>(op)); }

std::string_view name_of(const Operation& operation) {
  const Map* const map = std::get_if<Map>(&operation);
  return map != nullptr ? name_of(map->op) : kOperationNames.at(operation.index());
}

std::vector<int> count_uses(const Program& program) {
  std::vector<int> uses(program.instructions.size());
  for (const Instruction& instruction : program.instructions) {
    for (const ValueId operand : instruction.operands) ++uses[operand];
  }
  for (const ValueId output : program.outputs) ++uses[output];
  return uses;
}

std::string to_string(const Program& program) {
  std::string text;
  for (ValueId id = 0; const Instruction& instruction : program.instructions) {
    text += fmt::format("%{} = {}{}{} : {}{}{}\n", id++, name_of(instruction.operation),
                        instruction.operands.empty() ? "" : references(instruction.operands),
                        attributes(instruction.operation), name_of(instruction.type), list(instruction.shape),
                        instruction.origin < 0 ? "" : "  # " + program.origins[instruction.origin]);
  }
  return text + "return " + references(program.outputs) + "\n";
}

}  // namespace fusewright::prim
