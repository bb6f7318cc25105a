#include "ops/random.h"

#include <bit>
#include <cmath>
#include <limits>
#include <numbers>

#include "ops/formulas.h"

namespace fusewright::ops {
namespace {

Value word(Value beside, uint64_t bits) { return beside.builder().integer(DType::UInt64, static_cast<int64_t>(bits)); }
Value times(Value x, uint64_t factor) { return x * word(x, factor); }
Value shifted(Value x, int bits) { return map(ScalarOp::ShiftRight, {x, word(x, bits)}); }
Value folded(Value x, int bits) { return map(ScalarOp::Xor, {x, shifted(x, bits)}); }
uint64_t times(uint64_t x, uint64_t factor) { return x * factor; }
uint64_t folded(uint64_t x, int bits) { return x ^ (x >> bits); }

/// SplitMix64's number at `position` in the stream that `key` starts; in a program, or now.
template <class Word>
Word hashed(Word key, Word position) {
  const Word state = key + times(position, 0x9e3779b97f4a7c15);
  return folded(times(folded(times(folded(state, 30), 0xbf58476d1ce4e5b9), 27), 0x94d049bb133111eb), 31);
}

Value random_bits(Call& call, const Dims& shape) {
  call.ignore({"seed"});
  own_seed(call.node());  // Refuses a wrong one now, and not in a run.
  const Value key = call.node().op.starts_with("Keyed") ? cast(call.scalar(1), DType::UInt64) : call.random_key();
  return reshape(hashed(key, cast(call.builder().iota(product(shape)), DType::UInt64)), shape);
}

/// What numbers of that type are drawn in.
DType drawn_type(DType type) { return type == DType::Float64 ? type : DType::Float32; }

/// Uniform in [0, 1), from as many of the high bits as `type`, float32 or float64, holds.
Value unit_fraction(Value bits, DType type) {
  const bool wide = type == DType::Float64;
  const int digits = wide ? std::numeric_limits<double>::digits : std::numeric_limits<float>::digits;
  return cast(cast(shifted(bits, 64 - digits), wide ? DType::Int64 : DType::Int32), type) * std::ldexp(1, -digits);
}

Value random_fractions(Call& call, const Dims& shape, DType type) {
  return unit_fraction(random_bits(call, shape), drawn_type(type));
}

/// The type and shape of the result, from the input if the op has one.
std::pair<DType, Dims> wanted_tensor(Call& call) {
  const Value model = call.node().op.ends_with("Like") ? call.input(0) : Value();
  const DType type = call.type("dtype", model ? model.type() : DType::Float32);
  if (!is_float(type)) fail("the result must be of a floating-point type, not {}", name_of(type));
  return {type, model ? model.shape() : to_dims(call.required<Shape>("shape"))};
}

/// For each of a row's `targets`, how many of its rising `totals`, bar the last, are at most that: a binary search.
Value count_at_most(Value totals, Value targets) {
  const Dim last = totals.dim(1) - 1;
  int64_t reach = 1;
  while (guard_less_equal(reach, last)) reach *= 2;
  Value count = broadcast_to(totals.builder().integer(DType::Int64, 0), targets.shape());
  for (int64_t step = reach / 2; step > 0; step /= 2) {
    const Value further = minimum(count + size_like(count, step), size_like(count, last));
    count = select(less_equal(take_along_axis(totals, further - 1, 1), targets), further, count);
  }
  return count;
}

}  // namespace

bool is_random(const Node& node) {
  return node.op.starts_with("Random") || node.op == "Bernoulli" || node.op == "Multinomial" ||
         (node.op == "Dropout" && node.inputs.size() > 2);
}

std::optional<uint64_t> own_seed(const Node& node) {
  const auto seed = node.attributes.find("seed");
  if (seed == node.attributes.end()) return std::nullopt;
  if (const auto* const real = std::get_if<float>(&seed->second)) return std::bit_cast<uint32_t>(*real);
  if (const auto* const integer = std::get_if<int64_t>(&seed->second)) return *integer;
  fail("attribute 'seed' has the wrong type");
}

uint64_t random_key(uint64_t seed, uint64_t run, uint64_t draw) {
  return hashed(hashed(hashed(seed, uint64_t{1}), run), draw);
}

// By the Box-Muller transform.
Outputs lower_random_normal(Call& call) {
  const auto [type, shape] = wanted_tensor(call);
  const Value bits = random_bits(call, shape);
  const Value radius = sqrt(log(1 - unit_fraction(bits, drawn_type(type))) * -2);
  const Value turn = unit_fraction(hashed(bits, word(bits, 1)), drawn_type(type));
  const Value standard = radius * map(ScalarOp::Cos, {turn * std::numbers::pi});
  return cast(standard * call.real("scale", 1) + call.real("mean", 0), type);
}

Outputs lower_random_uniform(Call& call) {
  const auto [type, shape] = wanted_tensor(call);
  const double low = call.real("low", 0);
  const double high = call.real("high", 1);
  const Value drawn = cast(random_fractions(call, shape, type) * (high - low) + low, type);
  // Rounding may reach the end of the range, which is not part of it.
  return select(equal(drawn, like(drawn, high)), like(drawn, low), drawn);
}

Outputs lower_bernoulli(Call& call) {
  const Value chance = call.input(0);
  const Value hit = less(random_fractions(call, chance.shape(), chance.type()), widen(chance));
  return cast(hit, call.type("dtype", chance.type()));
}

Outputs lower_multinomial(Call& call) {
  const Value logits = widen(call.input(0));
  require_rank(logits, 2, "the input");
  if (guard_equal(logits.dim(1), 0)) fail("there are no classes to draw from");
  const DType type = call.type("dtype", DType::Int32);
  if (type != DType::Int32 && type != DType::Int64) fail("'dtype' must be int32 or int64, not {}", name_of(type));

  // Summed in float64, where a rare class still moves the total.
  const Value weights = cast(exp(logits - reduce(ScalarOp::Max, logits, {1})), DType::Float64);
  const Value totals = scan(ScalarOp::Add, weights, 1);
  const Dims shape{logits.dim(0), checked_count(call.integer("sample_size", 1), "sample_size")};
  const Value targets = random_fractions(call, shape, DType::Float64) * slice(totals, 1, totals.dim(1) - 1, 1);
  return cast(count_at_most(totals, targets), type);
}

Outputs lower_dropout(Call& call) {
  call.ignore({"ratio", "seed"});
  const Value x = call.input(0);
  const Value given_ratio = call.optional_input(1);
  if (!call.optional_input(2) || guard_equal(call.size(2, "training_mode"), 0)) {
    return {x, broadcast_to(call.builder().scalar(call.opset() >= 10 ? DType::Bool : x.type(), 1), x.shape())};
  }
  const Value wide = widen(x);
  const Value ratio = given_ratio ? cast(call.scalar(1), wide.type()) : like(wide, 0.5);
  const Value kept = less_equal(ratio, random_fractions(call, x.shape(), x.type()));
  return {cast(select(kept, wide / (1 - ratio), like(wide, 0)), x.type()), kept};
}

}  // namespace fusewright::ops
