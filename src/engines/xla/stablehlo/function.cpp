#include "engines/xla/stablehlo/function.h"

#include <fmt/format.h>

#include <numeric>
#include <utility>

#include "engines/xla/element_types.h"

namespace fusewright::xla {
namespace {

std::string tensor_type(DType type, const Shape& shape) {
  return fmt::format("tensor<{}{}{}>", fmt::join(shape, "x"), shape.empty() ? "" : "x", element_type(type).name);
}

std::string name_of(const Value& value) { return fmt::format("%{}", value.number); }
std::string type_of(const Value& value) { return tensor_type(value.type, value.shape); }
std::string declaration_of(const Value& value) { return name_of(value) + ": " + type_of(value); }

std::string list(const Values& values, std::string (*describe)(const Value&)) {
  std::string text;
  for (const Value& value : values) text += (text.empty() ? "" : ", ") + describe(value);
  return text;
}

}  // namespace

Shape select_axes(const Shape& items, const Axes& axes) {
  Shape selected;
  for (const int64_t axis : axes) selected.push_back(items[axis]);
  return selected;
}

std::string array_of(const Shape& numbers) {
  return fmt::format("array<i64{}{}>", numbers.empty() ? "" : ": ", fmt::join(numbers, ", "));
}

std::string padding_of(const Shape& before, const Shape& after) {
  std::vector<std::string> rows;
  rows.reserve(before.size());
  for (size_t axis = 0; axis < before.size(); ++axis)
    rows.push_back(fmt::format("[{}, {}]", before[axis], after[axis]));
  return fmt::format("dense<[{}]> : tensor<{}x2xi64>", fmt::join(rows, ", "), rows.size());
}

std::string dense_attribute(const Tensor& tensor) {
  const std::span bytes(static_cast<const uint8_t*>(tensor.data()), tensor.bytes());
  return fmt::format("dense<\"0x{:02X}\"> : {}", fmt::join(bytes, ""), tensor_type(tensor.type(), tensor.shape()));
}

Value Function::parameter(DType type, Shape shape, std::optional<size_t> donated_to) {
  Value value = next(type, std::move(shape));
  parameters_.push_back(declaration_of(value));
  if (donated_to) parameters_.back() += fmt::format(" {{tf.aliasing_output = {} : i32}}", *donated_to);
  return value;
}

Value Function::add(std::string_view op, const Values& operands, DType type, Shape shape, std::string_view attributes,
                    std::string_view region) {
  Value result = next(type, std::move(shape));
  write({result}, op, operands, attributes, region);
  return result;
}

Value Function::add_keeping_last(std::string_view op, const Values& operands, std::string_view attributes,
                                 std::string_view region) {
  Values results;
  for (const Value& operand : operands) results.push_back(next(operand.type, operand.shape));
  write(results, op, operands, attributes, region);
  return results.back();
}

void Function::write(const Values& results, std::string_view op, const Values& operands, std::string_view attributes,
                     std::string_view region) {
  body_ += fmt::format("  {} = \"{}{}\"({})", list(results, name_of),
                       op.find('.') == std::string_view::npos ? "stablehlo." : "", op, list(operands, name_of));
  if (!region.empty()) body_ += fmt::format(" ({})", region);
  if (!attributes.empty()) body_ += fmt::format(" {{{}}}", attributes);
  body_ += fmt::format(" : ({}) -> ({})\n", list(operands, type_of), list(results, type_of));
}

std::string Function::region(const std::vector<DType>& types, const std::function<Value(const Values&)>& body) {
  Values arguments;
  for (const DType type : types) arguments.push_back(next(type, {}));
  std::string outer = std::exchange(body_, {});
  const Value result = body(arguments);
  return fmt::format("{{\n  ^entry({}):\n{}  stablehlo.return {}\n  }}", list(arguments, declaration_of),
                     std::exchange(body_, std::move(outer)), declaration_of(result));
}

std::string Function::finish(const Values& results) const {
  return fmt::format(
      "module @cluster {{\nfunc.func @main({0}) -> ({1}) {{\n{2}  \"func.return\"({3}) : ({1}) -> ()\n}}\n}}\n",
      fmt::join(parameters_, ", "), list(results, type_of), body_, list(results, name_of));
}

}  // namespace fusewright::xla
