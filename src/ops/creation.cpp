#include <algorithm>
#include <cmath>

#include "ops/formulas.h"
#include "ops/real_range.h"
#include "ops/table.h"
#include "primitives/elements.h"

namespace fusewright::ops {
namespace {

template <class Number>
Value literal(prim::Builder& builder, DType type, const std::vector<Number>& elements) {
  Tensor tensor(type, {std::ssize(elements)});
  std::ranges::copy(elements, tensor.as<Number>().begin());
  return builder.literal({tensor});
}

Outputs lower_constant(Call& call) {
  prim::Builder& builder = call.builder();
  if (const auto* const tensor = call.find<Constant>("value")) return builder.literal(*tensor);
  if (const auto* const real = call.find<float>("value_float")) return builder.scalar(DType::Float32, *real);
  if (const auto* const integer = call.find<int64_t>("value_int")) return builder.integer(DType::Int64, *integer);
  if (const auto* const reals = call.find<std::vector<float>>("value_floats")) {
    return literal(builder, DType::Float32, *reals);
  }
  if (const auto* const integers = call.find<Shape>("value_ints")) return literal(builder, DType::Int64, *integers);
  call.require_all_used();
  fail("attribute 'value' is missing");
}

Outputs lower_constant_of_shape(Call& call) {
  const auto* const given = call.find<Constant>("value");
  const Value element = given != nullptr ? call.builder().literal(*given) : call.builder().scalar(DType::Float32, 0);
  return broadcast_to(reshape(element, {}), call.sizes(0, "shape"));
}

Outputs lower_shape(Call& call) {
  const Value x = call.input(0);
  const auto bound = [rank = x.rank()](int64_t axis) {
    return static_cast<int>(std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank));
  };
  const int start = bound(call.integer("start", 0));
  const int end = std::max(start, bound(call.integer("end", x.rank())));
  return call.builder().sizes(sizes_of(x, start, end), {end - start});
}

Outputs lower_size(Call& call) { return call.builder().sizes({product(call.input(0).shape())}, {}); }

/// A scalar as a size, if it is an integer, an integer cast to a float, or a whole constant.
std::optional<Dim> as_size(Value x) {
  constexpr int64_t kExactInFloat32 = int64_t{1} << 24;
  if (!is_float(x.type())) {
    const std::optional<Dims> elements = x.builder().known_integers(x);
    return elements ? std::optional(elements->front()) : std::nullopt;
  }
  if (x.instruction().only_rearranges() && product(x.operand(0).shape()) == 1) return as_size(x.operand(0));
  const auto* const map = x.instruction().as<prim::Map>();
  if (map != nullptr && map->op == ScalarOp::Cast && size_of(x.type()) > 2) {
    const std::optional<Dim> size = as_size(x.operand(0));
    return size && guard_less(*size, kExactInFloat32) && guard_less(-kExactInFloat32, *size) ? size : std::nullopt;
  }
  if (x.instruction().as<prim::Literal>() == nullptr) return std::nullopt;
  const double number = x.builder().known_numbers(x).value().front();
  if (number != std::trunc(number) || std::abs(number) >= kExactInFloat32) return std::nullopt;
  return static_cast<int64_t>(number);
}

Dim range_length(Call& call) {
  const std::optional<Dim> start = as_size(call.scalar(0));
  const std::optional<Dim> limit = as_size(call.scalar(1));
  const std::optional<Dim> delta = as_size(call.scalar(2));
  if (start && limit && delta) {
    if (guard_equal(*delta, 0)) fail("'delta' is zero");
    const Dim length = -floor_div(*start - *limit, *delta);
    return guard_less(length, 0) ? 0 : length;
  }
  const double span = call.numbers(1, "limit").front() - call.numbers(0, "start").front();
  const double step = call.numbers(2, "delta").front();
  return real_range_length(call.input(0).type(), span, step);
}

Outputs lower_range(Call& call) {
  call.ignore({"stash_type"});  // 16-bit floats are always widened.
  const Value start = widen(call.scalar(0));
  const Value steps = cast(call.builder().iota(range_length(call)), start.type());
  return cast(steps * widen(call.scalar(2)) + start, call.input(0).type());
}

/// For each element of x's matrices, how far it lies above the main diagonal.
Value diagonal_offsets(Value x) { return positions(x, x.rank() - 1) - positions(x, x.rank() - 2); }

Outputs lower_eye_like(Call& call) {
  const Value x = call.input(0);
  require_rank(x, 2, "the input");
  const Value diagonal = call.builder().integer(DType::Int64, call.integer("k", 0));
  return cast(equal(diagonal_offsets(x), diagonal), call.type("dtype", x.type()));
}

Outputs lower_trilu(Call& call) {
  const Value x = call.input(0);
  require_min_rank(x, 2, "the input");
  const Value offset = diagonal_offsets(x);
  const Value k = call.optional_input(1) ? call.scalar(1) : like(offset, 0);
  return select(call.flag("upper", true) ? less_equal(k, offset) : less_equal(offset, k), x, like(x, 0));
}

Outputs lower_one_hot(Call& call) {
  const Value values = call.input(2);
  require_shape(values, {2}, "'values'");
  const Value depth = cast(call.scalar(1), DType::Int64);
  std::optional<Dim> classes = as_size(depth);
  if (!classes) classes = static_cast<int64_t>(prim::round_to(DType::Int64, call.numbers(1, "depth").front()));
  if (guard_less(*classes, 1)) fail("'depth' must be positive, not {}", *classes);

  const int rank = call.input(0).rank() + 1;
  const int axis = call.axis(-1, rank);
  Value index = unsqueeze(cast(call.input(0), DType::Int64), {axis});
  if (call.opset() >= 11) index = select(is_negative(index), index + depth, index);
  const Value hot = equal(index, along_axis(call.builder().iota(*classes), axis, rank));
  return select(hot, element_at(values, 0, 1), element_at(values, 0, 0));
}

constexpr auto kOps = std::to_array<Op>({
    {"Constant", lower_constant},
    {"ConstantOfShape", lower_constant_of_shape},
    {"EyeLike", lower_eye_like},
    {"OneHot", lower_one_hot},
    {"Range", lower_range},
    {"Shape", lower_shape},
    {"Size", lower_size},
    {"Trilu", lower_trilu},
});

}  // namespace

std::span<const Op> creation_ops() { return kOps; }

}  // namespace fusewright::ops
