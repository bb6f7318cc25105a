#pragma once

#include <bit>
#include <cmath>
#include <cstdint>
#include <optional>
#include <string_view>

namespace fusewright::emulator {

enum class Rounding : uint8_t { NearestEven, TowardZero, Down, Up };

/// A type of PTX, such as `.s32` or `.bf16x2`.
struct Type {
  int bits = 0;  ///< Of one element.
  bool is_signed = false;
  int fraction_bits = 0;  ///< Zero for an integer.
  int elements = 1;

  static std::optional<Type> named(std::string_view name);

  bool is_float() const { return fraction_bits > 0; }
  bool is_plain_float() const { return is_float() && bits == 32; }
  int bytes() const { return bits * elements / 8; }
  uint64_t mask() const { return ~uint64_t{0} >> (64 - bits); }
  uint64_t top_bit() const { return uint64_t{1} << (bits - 1); }

  /// An integer as an unsigned number that is ordered like it.
  uint64_t rank(uint64_t value) const { return (value & mask()) ^ (is_signed ? top_bit() : 0); }
  /// An integer as 64 bits.
  uint64_t extend(uint64_t value) const { return rank(value) - rank(0); }
  bool is_negative(uint64_t value) const { return is_signed && (value & top_bit()) != 0; }

  /// The value of a float.
  double decode(uint64_t value) const;
  /// The float that `value` rounds to. Any NaN becomes the GPU's own, which has every bit set but the sign.
  uint64_t encode(double value, Rounding rounding = Rounding::NearestEven) const;
  /// The float that ±`significand` x 2^`exponent` rounds to.
  uint64_t encode(bool negative, uint64_t significand, int exponent, Rounding rounding) const;
  /// A float, or a zero of its sign if it is subnormal.
  uint64_t flush(uint64_t value) const { return (value & infinity()) == 0 ? value & top_bit() : value; }

 private:
  uint64_t infinity() const { return (top_bit() - 1) >> fraction_bits << fraction_bits; }
  int bias() const { return (1 << (bits - fraction_bits - 2)) - 1; }
};

inline float as_float(uint64_t value) { return std::bit_cast<float>(static_cast<uint32_t>(value)); }
inline uint64_t as_bits(float value) { return std::isnan(value) ? 0x7fffffffU : std::bit_cast<uint32_t>(value); }

}  // namespace fusewright::emulator
