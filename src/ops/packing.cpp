#include <bit>

#include "ops/formulas.h"
#include "ops/table.h"
#include "primitives/elements.h"

// Pack and Unpack: codes are the digits of numbers, whose bits are laid end to end in words.
namespace fusewright::ops {
namespace {

struct Packing {
  uint64_t radix;
  int64_t digits;  ///< In a number.
  int64_t bits;    ///< Of a number.
};

Packing read_packing(Call& call) {
  if (const auto* const bits = call.find<int64_t>("bits")) {
    if (*bits < 1 || *bits > 8) fail("'bits' must be from 1 to 8, not {}", *bits);
    return {uint64_t{1} << *bits, 1, *bits};
  }
  const int64_t radix = call.count("radix");
  const int64_t digits = call.count("group_size");
  if (radix < 2 || radix > 256) fail("'radix' must be from 2 to 256, not {}", radix);
  int64_t numbers = 1;
  for (int64_t digit = 0; digit < digits; ++digit) {
    if (__builtin_mul_overflow(numbers, radix, &numbers)) fail("{} digits of radix {} do not fit int64", digits, radix);
  }
  return {static_cast<uint64_t>(radix), digits,
          static_cast<int64_t>(std::bit_width(static_cast<uint64_t>(numbers - 1)))};
}

Value powers(prim::Builder& builder, uint64_t radix, int64_t count) {
  std::vector<uint64_t> values{1};
  while (std::ssize(values) < count) values.push_back(values.back() * radix);
  return builder.literal({prim::tensor_of<uint64_t>(DType::UInt64, {count}, values)});
}

/// Joins each run of that many along the last axis, least significant first, into one uint64, of which there are
/// `count`.
Value from_digits(Value x, uint64_t radix, int64_t digits, Dim count) {
  const int last = x.rank() - 1;
  const Value runs = reshape_axes(fit_axis(x, last, count * digits, like(x, 0)), last, last + 1, {count, digits});
  return squeeze(sum(cast(runs, DType::UInt64) * powers(x.builder(), radix, digits), {last + 1}), {last + 1});
}

/// The reverse, as uint8.
Value to_digits(Value x, uint64_t radix, int64_t digits) {
  const int rank = x.rank();
  const Value numbers = unsqueeze(cast(x, DType::UInt64), {rank});
  const Value shifted = radix == 2 ? map(ScalarOp::ShiftRight, {numbers, cast(x.builder().iota(digits), DType::UInt64)})
                                   : numbers / powers(x.builder(), radix, digits);
  const Value all = cast(remainder(shifted, like(shifted, static_cast<double>(radix))), DType::UInt8);
  return reshape_axes(all, rank - 1, rank + 1, {x.dim(-1) * digits});
}

int64_t word_bits(DType type) {
  if (type != DType::UInt8 && type != DType::UInt32) fail("words must be uint8 or uint32, not {}", name_of(type));
  return type == DType::UInt8 ? 8 : 32;
}

Outputs lower_pack(Call& call) {
  const auto [radix, digits, bits] = read_packing(call);
  const DType type = call.type("output_type", DType::UInt8);
  const int axis = call.axis(-1, call.input(0).rank());
  const Value codes = move_axis(call.input(0), axis, -1);
  const Value stream = to_digits(from_digits(codes, radix, digits, ceil_div(codes.dim(-1), Dim(digits))), 2, bits);
  const Value words = from_digits(stream, 2, word_bits(type), ceil_div(stream.dim(-1), Dim(word_bits(type))));
  return move_axis(cast(words, type), -1, axis);
}

Outputs lower_unpack(Call& call) {
  const auto [radix, digits, bits] = read_packing(call);
  const int axis = call.axis(-1, call.input(0).rank());
  const Value words = move_axis(call.input(0), axis, -1);
  const Dim count = call.size(1, "count");
  const Dim numbers = ceil_div(count, Dim(digits));
  if (guard_less(count, 0) || !guard_equal(words.dim(-1), ceil_div(numbers * bits, Dim(word_bits(words.type()))))) {
    fail("{} does not hold {} codes on axis {}", describe(call.input(0)), count, axis);
  }
  const Value codes =
      to_digits(from_digits(to_digits(words, 2, word_bits(words.type())), 2, bits, numbers), radix, digits);
  return move_axis(slice(codes, -1, 0, count), -1, axis);
}

constexpr auto kOps = std::to_array<Op>({
    {"Pack", lower_pack},
    {"Unpack", lower_unpack},
});

}  // namespace

std::span<const Op> packing_ops() { return kOps; }

}  // namespace fusewright::ops
