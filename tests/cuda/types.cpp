#include "types.h"

#include <algorithm>
#include <map>

namespace fusewright::emulator {

std::optional<Type> Type::named(std::string_view name) {
  static const std::map<std::string_view, Type> types = {
      {"pred", {1}},
      {"b8", {8}},
      {"b16", {16}},
      {"b32", {32}},
      {"b64", {64}},
      {"u8", {8}},
      {"u16", {16}},
      {"u32", {32}},
      {"u64", {64}},
      {"s8", {8, true}},
      {"s16", {16, true}},
      {"s32", {32, true}},
      {"s64", {64, true}},
      {"u16x2", {16, false, 0, 2}},
      {"s16x2", {16, true, 0, 2}},
      {"f16", {16, false, 10}},
      {"bf16", {16, false, 7}},
      {"f32", {32, false, 23}},
      {"f64", {64, false, 52}},
      {"f16x2", {16, false, 10, 2}},
      {"bf16x2", {16, false, 7, 2}},
  };
  const auto found = types.find(name);
  return found == types.end() ? std::nullopt : std::optional(found->second);
}

double Type::decode(uint64_t value) const {
  if (bits == 64) return std::bit_cast<double>(value);
  if (bits == 32) return as_float(value);
  if (fraction_bits == 7) return as_float(value << 16);
  // Placed in a float32, a float16 lacks only the difference between their biases.
  const uint64_t sign = (value & top_bit()) << 16;
  const uint64_t magnitude = (value & (top_bit() - 1)) << 13;
  if ((value & infinity()) == infinity()) return as_float(sign | 0x7f800000 | magnitude);
  return static_cast<double>(as_float(sign | magnitude)) * 0x1p112;
}

uint64_t Type::encode(double value, Rounding rounding) const {
  if (std::isnan(value)) return top_bit() - 1;
  if (std::isinf(value)) return (value < 0 ? top_bit() : 0) | infinity();
  constexpr uint64_t kUnit = uint64_t{1} << 52;
  const auto magnitude = std::bit_cast<uint64_t>(std::abs(value));
  const int exponent = static_cast<int>(magnitude / kUnit);
  const uint64_t significand = magnitude % kUnit + (exponent > 0 ? kUnit : 0);
  return encode(std::signbit(value), significand, std::max(exponent, 1) - 1075, rounding);
}

uint64_t Type::encode(bool negative, uint64_t significand, int exponent, Rounding rounding) const {
  using Wide = unsigned __int128;
  const uint64_t sign = negative ? top_bit() : 0;
  if (significand == 0) return sign;
  const int leading = std::max(exponent + static_cast<int>(std::bit_width(significand)) - 1, 1 - bias());
  const int dropped = std::min(leading - fraction_bits - exponent, 127);
  const bool away = rounding == (negative ? Rounding::Down : Rounding::Up);

  Wide kept = Wide{significand} << std::max(-dropped, 0);
  if (dropped > 0) {
    const Wide unit = Wide{1} << dropped;
    if (rounding == Rounding::NearestEven) kept += unit / 2 - 1 + (kept >> dropped & 1);
    if (away) kept += unit - 1;
    kept >>= dropped;
  }
  // The leading bit carries into the exponent.
  const uint64_t code = (static_cast<uint64_t>(leading + bias() - 1) << fraction_bits) + static_cast<uint64_t>(kept);
  const bool overflows = away || rounding == Rounding::NearestEven;
  return sign | std::min(code, infinity() - (overflows ? 0 : 1));
}

}  // namespace fusewright::emulator
