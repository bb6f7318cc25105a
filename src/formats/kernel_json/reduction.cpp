#include <array>

#include "base/check.h"
#include "base/numbers.h"
#include "formats/kernel_json/fractal.h"
#include "formats/kernel_json/operator.h"

// Reductions, scans and products. The declared shape says whether reduced axes are kept.
namespace fusewright::kernel_json {
namespace {

Value reduction(const Operator& op, OnnxOp name) {
  const Value x = op.widened();
  const Value axes =
      op.operand_count() > 1 ? cast(op.operand(1), DType::Int64) : op.draft().integers(op.integers("axis"));
  if (count_elements(*axes.shape) > 0) return op.draft().add(name, {x, axes}, x.type);
  return op.flag("skip_mode") ? x : op.draft().add(name, {x}, x.type);
}

Value position_of_extreme(const Operator& op, OnnxOp name) {
  const Value& x = op.operand(0);
  return op.draft().add(name, {cast(x, promoted(x.type, x.type))}, DType::Int64, {}, {{"axis", op.integer("axis", 1)}});
}

Value any_positive(const Operator& op, OnnxOp /*name*/) {
  const Value x = op.widened();
  const Value positive = cast(test("Greater", {x, like(x, 0)}), DType::Float32);
  const Value most = op.draft().add("ReduceMax", {positive}, DType::Float32);
  return test("Greater", {most, like(most, 0)});
}

Value scan(const Operator& op, OnnxOp name) {
  const Value x = op.widened();
  return op.draft().add(name, {x, reshape(op.draft().integers({op.integer("axis", 1)}), {})}, x.type, {},
                        {{"exclusive", int64_t{op.flag("exclusive")}}, {"reverse", int64_t{op.flag("reverse")}}});
}

int64_t panel_width(const JsonField& kernel) {
  const std::optional<JsonField> target = kernel.find("target_info");
  const std::optional<JsonField> given = target && !target->value().is_null() ? target->find("feature") : std::nullopt;
  const std::string feature = given ? given->text() : "";
  if (feature == "neon" || feature == "sse") return 12;
  if (feature.empty() || feature == "avx" || feature == "avx2") return 24;
  if (feature == "avx512") return 48;
  fail_unsupported("'pack_b' is not supported for the feature '{}'", feature);
}

/// The elements of each matrix in `b` are panels of columns, one after another.
Value unpack(const Value& b, int64_t depth, int64_t columns, int64_t width) {
  const Value flat = reshape_end(b, 2, {depth * columns});
  const auto panels = [&](int64_t first_column, int64_t count, int64_t each) {
    const Value part =
        reshape_end(slice_end(flat, first_column * depth, count * depth * each), 1, {count, depth, each});
    return reshape_end(transpose_end(part, {1, 0, 2}), 3, {depth, count * each});
  };
  const int64_t rest = columns % width;
  if (rest == 0) return panels(0, columns / width, width);
  Shape shape = *b.shape;
  shape.end()[-2] = depth;
  shape.back() = columns;
  return b.draft->add("Concat", {panels(0, columns / width, width), panels(columns - rest, 1, rest)}, b.type, shape,
                      {{"axis", int64_t{-1}}});
}

/// Adds or removes FRACTAL_NZ's padding of one of the last two axes.
Value fit_padding(const Value& x, int64_t axis, int64_t size) {
  if (round_up(x.size(axis), kTile) != round_up(size, kTile)) fail("sizes {} and {} differ", x.size(axis), size);
  Shape shape = *x.shape;
  shape.end()[axis] = size;
  return resize(x, shape);
}

Value matrix_operand(const Operator& op, size_t index, bool transposed) {
  Value x = cast(op.operand(index), op.working_type(2));
  if (x.rank() < 2) fail("operand {} has shape [{}], which is not a matrix", index, fmt::join(*x.shape, ","));
  if (index == 1 && op.flag("pack_b"))
    return unpack(x, x.size(transposed ? -1 : -2), x.size(transposed ? -2 : -1), panel_width(op.kernel()));
  if (op.is_fractal(index)) x = from_fractal(x);
  return transposed ? transpose_end(x, {1, 0}) : x;
}

Value matmul(const Operator& op, OnnxOp /*name*/) {
  Value a = matrix_operand(op, 0, op.flag(op.attribute("transpose_a") ? "transpose_a" : "transpose_x1"));
  Value b = matrix_operand(op, 1, op.flag(op.attribute("transpose_b") ? "transpose_b" : "transpose_x2"));
  if (op.is_fractal(0)) a = fit_padding(a, -1, b.size(-2));
  if (op.is_fractal(1)) b = fit_padding(b, -2, a.size(-1));
  Value y = op.draft().add("MatMul", {a, b}, a.type);
  const auto plus_bias = [&](const Value& bias) { return map("Add", {y, cast(bias, y.type)}); };
  const Declaration& result = op.result();
  if (!op.is_fractal(0) && !op.is_fractal(1) && !result.is_fractal)
    return op.operand_count() > 2 ? plus_bias(op.operand(2)) : y;

  const int64_t matrix_axes = result.is_fractal ? 4 : 2;
  if (std::ssize(result.shape) < matrix_axes) fail("the result is not declared as a matrix");
  Shape shape(result.shape.begin(), result.shape.end() - matrix_axes);
  shape.insert(shape.end(), {a.size(-2), b.size(-1)});
  y = reshape(y, shape);
  if (op.operand_count() > 2) y = plus_bias(fit_padding(op.operand(2), -1, y.size(-1)));
  const auto declared = result.shape.end();
  if (!result.is_fractal) return fit_padding(fit_padding(y, -2, declared[-2]), -1, declared[-1]);
  return to_fractal(fit_padding(fit_padding(y, -2, declared[-3] * declared[-2]), -1, declared[-4] * declared[-1]));
}

Value convolution(const Operator& op, OnnxOp /*name*/) {
  const auto channels_first = [&](size_t index) {
    if (op.operand(index).rank() != 4) fail("operand {} must have 4 axes, not {}", index, op.operand(index).rank());
    return transpose_end(cast(op.operand(index), op.working_type(2)), {0, 3, 1, 2});
  };
  const auto four = [&](const std::string& name, int64_t fallback) {
    const Shape numbers = op.attribute(name) ? op.integers(name) : Shape(4, fallback);
    if (numbers.size() != 4) fail("'{}' must have 4 elements, not {}", name, numbers.size());
    return numbers;
  };
  const Shape strides = four("stride", 1);
  const Shape dilations = four("dilation", 1);
  const Shape pads = four("pad_list", 0);  // Top, bottom, left, right.
  const Value y = op.draft().add("Conv", {channels_first(0), channels_first(1)}, op.working_type(2), {},
                                 {{"strides", Shape{strides[2], strides[3]}},
                                  {"dilations", Shape{dilations[2], dilations[3]}},
                                  {"pads", Shape{pads[0], pads[2], pads[1], pads[3]}},
                                  {"group", op.integer_or("groups", op.integer_or("group", 1))}});
  return op.draft().add("Transpose", {y}, y.type, {}, {{"perm", Shape{0, 2, 3, 1}}});
}

constexpr auto kOperators = std::to_array<Translation>({
    {"Argmax", position_of_extreme, 1, 2, "ArgMax"},
    {"Argmin", position_of_extreme, 1, 2, "ArgMin"},
    {"BatchMatMul", matmul, 2, 3},
    {"Conv2D", convolution, 2, 2},
    {"CumProd", scan, 1, 2, "CumProd"},
    {"CumSum", scan, 1, 2, "CumSum"},
    {"ElemAny", any_positive, 1, 1},
    {"MatMul", matmul, 2, 3},
    {"ReduceMax", reduction, 1, 2, "ReduceMax"},
    {"ReduceMin", reduction, 1, 2, "ReduceMin"},
    {"ReduceProd", reduction, 1, 2, "ReduceProd"},
    {"ReduceSum", reduction, 1, 2, "ReduceSum"},
});

}  // namespace

std::span<const Translation> reduction_operators() { return kOperators; }

}  // namespace fusewright::kernel_json
