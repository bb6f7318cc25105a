#include "describe/terms.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

#include "base/check.h"
#include "primitives/elements.h"

namespace fusewright::describing {
namespace {

using prim::ScalarOp;

const std::map<ScalarOp, std::string> kSameOperators{
    {ScalarOp::Neg, "Neg"},      {ScalarOp::Abs, "Abs"},     {ScalarOp::Floor, "Floor"},
    {ScalarOp::Round, "Round"},  {ScalarOp::Sqrt, "Sqrt"},   {ScalarOp::Exp, "Exp"},
    {ScalarOp::Log, "Log"},      {ScalarOp::Tanh, "Tanh"},   {ScalarOp::Erf, "Erf"},
    {ScalarOp::Expm1, "Expm1"},  {ScalarOp::Sin, "Sin"},     {ScalarOp::Cos, "Cos"},
    {ScalarOp::Asin, "Asin"},    {ScalarOp::Acos, "ACos"},   {ScalarOp::Atan, "Atan"},
    {ScalarOp::Asinh, "Asinh"},  {ScalarOp::Acosh, "Acosh"}, {ScalarOp::Add, "Add"},
    {ScalarOp::Sub, "Sub"},      {ScalarOp::Mul, "Mul"},     {ScalarOp::Rem, "Mod"},
    {ScalarOp::Pow, "Pow"},      {ScalarOp::Min, "Minimum"}, {ScalarOp::Max, "Maximum"},
    {ScalarOp::Equal, "Equal"},  {ScalarOp::Less, "Less"},   {ScalarOp::LessEqual, "LessEqual"},
    {ScalarOp::Select, "Select"}};
const std::map<ScalarOp, std::string> kLogicalOperators{{ScalarOp::Not, "LogicalNot"},
                                                        {ScalarOp::And, "LogicalAnd"},
                                                        {ScalarOp::Or, "LogicalOr"},
                                                        {ScalarOp::Xor, "NotEqual"}};

Shape without_leading_ones(const Shape& shape) {
  return {std::ranges::find_if(shape, [](int64_t size) { return size != 1; }), shape.end()};
}

/// The sizes of the term's axes, for each of `order`.
Shape sizes_in(const Laid& x, const AxisOrder& order) {
  Shape moving = x.term.shape;
  std::erase(moving, 1);
  Shape shape;
  for (const int axis : order)
    shape.push_back(x.moves(axis) ? moving[std::ranges::find(x.axes, axis) - x.axes.begin()] : 1);
  return shape;
}

bool lies_in(const Laid& x, AxisOrder order) {
  std::erase_if(order, [&](int axis) { return !x.moves(axis); });
  return order == x.axes;
}

}  // namespace

Shape permuted(const Shape& shape, const AxisOrder& order) {
  Shape sizes;
  for (const int axis : order) sizes.push_back(shape[axis]);
  return sizes;
}

Laid Laid::in(Term term, const AxisOrder& order) {
  std::vector<int> axes;
  for (size_t from_end = term.shape.size(); from_end > 0; --from_end) {
    if (term.shape[term.shape.size() - from_end] != 1) axes.push_back(order[order.size() - from_end]);
  }
  return {std::move(term), std::move(axes)};
}

bool Laid::moves(int axis) const { return std::ranges::count(axes, axis) > 0; }

AxisOrder Laid::order(size_t rank) const {
  AxisOrder all = row_major(rank);
  for (auto next = axes.begin(); int& axis : all) axis = moves(axis) ? *next++ : axis;
  return all;
}

Term Terms::number(DType type, double value) {
  if (std::isfinite(value)) return constant(prim::tensor_of<double>(type, {}, {&value, 1}));
  return map("RealDiv", {number(type, std::isnan(value) ? 0 : std::copysign(1, value)), number(type, 0)});
}

Term Terms::iota(int64_t count) {
  return add("CumSum", {broadcast(number(DType::Int64, 1), {count})}, DType::Int64, {count},
             {{"axis", int64_t{0}}, {"exclusive", true}, {"reverse", false}});
}

Term Terms::element_wise(std::string name, const std::vector<Term>& operands, DType type) {
  Shape shape;
  for (const Term& operand : operands) {
    if (operand.shape.size() > shape.size()) shape.insert(shape.begin(), operand.shape.size() - shape.size(), 1);
    const auto last = std::span(shape).last(operand.shape.size());
    std::ranges::transform(operand.shape, last, last.begin(), std::ranges::max);
  }
  return add(std::move(name), operands, type, std::move(shape));
}

Term Terms::map(std::string name, const std::vector<Term>& operands) {
  return element_wise(std::move(name), operands, operands.back().type);
}

Term Terms::test(std::string name, const std::vector<Term>& operands) {
  return element_wise(std::move(name), operands, DType::Bool);
}

Term Terms::cast(const Term& x, DType type) {
  return x.type == type ? x : add("Cast", {x}, type, x.shape, {{"dst_type", std::string(name_of(type))}});
}

/// What 1 + x has lost is put back.
Term Terms::log1p(const Term& x) {
  const Term sum = map("Add", {x, like(x, 1)});
  const Term excess = map("RealDiv", {map("Sub", {map("Sub", {sum, like(x, 1)}), x}), sum});
  return map("Sub", {map("Log", {sum}), map("Select", {test("IsNan", {excess}), like(x, 0), excess})});
}

// The bits of a float32's magnitude rise by 2^23 for each power of two, and evenly between those. Worked out in
// float64, that is exact, except that every NaN has the same bits.

Term Terms::bits_of(const Term& x) {
  const Term wide = cast(x, DType::Float64);
  const Term size = map("Minimum", {map("Abs", {wide}), like(wide, 0x1p128)});
  const Term logarithm =
      map("Add", {map("Mul", {map("Log", {size}), like(wide, std::numbers::log2e)}), like(wide, 1e-9)});
  const Term exponent = map("Maximum", {map("Floor", {logarithm}), like(wide, -126)});
  const Term steps = map(
      "Add", {map("Add", {exponent, like(wide, 126)}), map("RealDiv", {size, map("Pow", {like(wide, 2), exponent})})});
  const Term magnitude =
      map("Mul", {map("Select", {test("IsNan", {x}), like(wide, 255.5), steps}), like(wide, 0x1p23)});
  const Term is_negative = test("Less", {map("Add", {wide, map("Reciprocal", {wide})}), like(wide, 0)});
  return cast(map("Select", {is_negative, map("Sub", {magnitude, like(wide, 0x1p31)}), magnitude}), DType::Int32);
}

Term Terms::float_of(const Term& bits) {
  const Term wide = cast(bits, DType::Float64);
  const Term steps = map("Mul", {map("FloorMod", {wide, like(wide, 0x1p31)}), like(wide, 0x1p-23)});
  const Term powers = map("Maximum", {map("Floor", {map("Sub", {steps, like(wide, 1)})}), like(wide, 0)});
  const Term size =
      map("Mul", {map("Sub", {steps, powers}), map("Pow", {like(wide, 2), map("Sub", {powers, like(wide, 126)})})});
  const Term magnitude = map("Select", {test("Less", {like(wide, 255), steps}), like(wide, NAN), size});
  return cast(map("Select", {test("Less", {wide, like(wide, 0)}), map("Neg", {magnitude}), magnitude}), DType::Float32);
}

Term Terms::apply(ScalarOp op, const std::vector<Term>& operands, DType type) {
  if (op == ScalarOp::Cast) return cast(operands[0], type);
  if (op == ScalarOp::Bitcast && operands[0].type == DType::Float32 && type == DType::Int32)
    return bits_of(operands[0]);
  if (op == ScalarOp::Bitcast && operands[0].type == DType::Int32 && type == DType::Float32)
    return float_of(operands[0]);
  if (op == ScalarOp::Div) return map(is_float(type) ? "RealDiv" : "Div", operands);
  if (kSameOperators.contains(op)) return element_wise(kSameOperators.at(op), operands, type);
  if (type == DType::Bool && kLogicalOperators.contains(op)) return test(kLogicalOperators.at(op), operands);

  // Each step of a formula would otherwise be rounded to a short float.
  const Term x = is_float(type) && size_of(type) < sizeof(float) ? cast(operands[0], DType::Float32) : operands[0];
  const auto minus = [&](const Term& a) { return map("Neg", {a}); };
  const auto half = [&](const Term& a) { return cast(map("Mul", {a, like(a, 0.5)}), type); };
  switch (op) {
    case ScalarOp::Ceil:
      return cast(minus(map("Floor", {minus(x)})), type);
    case ScalarOp::Sigmoid:
      return cast(map("Reciprocal", {map("Add", {map("Exp", {minus(x)}), like(x, 1)})}), type);
    case ScalarOp::Log1p:
      return cast(log1p(x), type);
    case ScalarOp::Tan:
      return cast(map("RealDiv", {map("Sin", {x}), map("Cos", {x})}), type);
    case ScalarOp::Sinh:
      return half(map("Sub", {map("Expm1", {x}), map("Expm1", {minus(x)})}));
    case ScalarOp::Cosh:
      return half(map("Add", {map("Exp", {x}), map("Exp", {minus(x)})}));
    case ScalarOp::Atanh:
      return half(map("Sub", {log1p(x), log1p(minus(x))}));
    default:
      fail_unsupported("kernel JSON has no operator for '{}' on the bits of {}", name_of(op), name_of(x.type));
  }
}

Term Terms::reshape(const Term& x, Shape shape) {
  if (shape.empty()) shape = {1};
  return x.shape == shape ? x : add("Reshape", {x}, x.type, shape, {{"shape", shape}});
}

Term Terms::broadcast(const Term& x, const Shape& shape) {
  if (count_elements(x.shape) == count_elements(shape)) return reshape(x, shape);
  return add("BroadcastTo", {x}, x.type, shape, {{"shape", shape}});
}

Term Terms::concat(const std::vector<Term>& parts, int64_t axis) {
  if (parts.size() == 1) return parts[0];
  Shape shape = parts[0].shape;
  for (const Term& part : std::span(parts).subspan(1)) shape[axis] += part.shape[axis];
  return add("Concat", parts, parts[0].type, shape, {{"axis", axis}, {"dyn_input_sizes", Shape{std::ssize(parts)}}});
}

Term Terms::gather(const Term& x, const Term& indices, int64_t axis) {
  Shape shape = x.shape;
  shape.insert(shape.erase(shape.begin() + axis), indices.shape.begin(), indices.shape.end());
  return add("Gather", {x, indices}, x.type, shape, {{"axis", axis}});
}

Term Terms::compact(const Laid& x, const AxisOrder& order) {
  const Shape shape = sizes_in(x, order);
  if (lies_in(x, order)) return reshape(x.term, shape);
  // The term gets an axis for each of the result's, unless it has as many.
  Laid source = x;
  if (x.term.shape.size() != order.size()) {
    AxisOrder own = order;
    for (auto next = x.axes.begin(); int& axis : own) axis = x.moves(axis) ? *next++ : axis;
    source.term = reshape(x.term, sizes_in(x, own));
  }
  std::map<int, int64_t> places;
  Shape unit_places;
  for (int64_t place = std::ssize(order); place-- > 0;) {
    if (source.term.shape[place] == 1) {
      unit_places.push_back(place);
    } else {
      places.emplace(x.axes[x.axes.size() - 1 - places.size()], place);
    }
  }
  Shape permutation;
  for (const int axis : order) {
    permutation.push_back(x.moves(axis) ? places.at(axis) : unit_places.back());
    if (!x.moves(axis)) unit_places.pop_back();
  }
  return add("Transpose", {source.term}, x.term.type, shape, {{"perm", permutation}});
}

Term Terms::operand(const Laid& x, const AxisOrder& order) {
  const bool serves = lies_in(x, order) && x.term.shape.size() <= std::max<size_t>(order.size(), 1) &&
                      without_leading_ones(x.term.shape) == without_leading_ones(sizes_in(x, order));
  return serves ? x.term : compact(x, order);
}

Term Terms::whole(const Laid& x, const Shape& shape, const AxisOrder& order) {
  return broadcast(operand(x, order), permuted(shape, order));
}

}  // namespace fusewright::describing
