#include "metrics/widen.h"

#ifdef __x86_64__
#include <immintrin.h>
#endif

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <functional>

#include "base/every_width.h"
#include "primitives/elements.h"

namespace fusewright {
namespace {

/// Without branches or subnormal operands, so that it runs as vector code at one speed.
inline float from_float16(uint16_t bits) {
  constexpr uint32_t kRebias = (127 - 15) << 23;
  const uint32_t code = bits & 0x7fffU;
  const uint32_t normal = (code << 13) + (code >= 0x7c00 ? 2 * kRebias : kRebias);
  const auto subnormal = std::bit_cast<uint32_t>(static_cast<float>(static_cast<int32_t>(code)) * 0x1p-24F);
  // GCC would move the product into one arm of a `?:`, and then leave the loop scalar.
  const uint32_t is_small = -static_cast<uint32_t>(code < 0x400);
  return std::bit_cast<float>((subnormal & is_small) | (normal & ~is_small) | (bits & 0x8000U) << 16);
}

inline float from_bfloat16(uint16_t bits) { return std::bit_cast<float>(uint32_t{bits} << 16); }

template <class Stored, class Number, class Decode = std::identity>
[[gnu::always_inline]] inline void decode_all(const std::byte* __restrict bytes, int64_t count,
                                              Number* __restrict numbers, Decode decode = {}) {
  for (int64_t i = 0; i < count; ++i) {
    Stored element;
    std::memcpy(&element, bytes + i * sizeof element, sizeof element);
    numbers[i] = static_cast<Number>(decode(element));
  }
}

/// The value of every code of every type of one byte.
const std::array<double, 256>& byte_values(DType type) {
  static const auto tables = [] {
    std::vector<std::array<double, 256>> all(kTypeCount);
    for (size_t index = 0; index < kTypeCount; ++index) {
      const auto each = static_cast<DType>(index);
      for (int code = 0; code < 256 && size_of(each) == 1; ++code) all[index][code] = prim::load_number(each, &code);
    }
    return all;
  }();
  return tables[static_cast<size_t>(type)];
}

/// Says whether the type is one of those that have vector code.
FUSEWRIGHT_EVERY_WIDTH bool decode_in_lanes(DType type, const std::byte* bytes, int64_t count, double* numbers) {
  switch (type) {
    case DType::Float16:
      decode_all<uint16_t>(bytes, count, numbers, [](uint16_t bits) { return from_float16(bits); });
      return true;
    case DType::BFloat16:
      decode_all<uint16_t>(bytes, count, numbers, [](uint16_t bits) { return from_bfloat16(bits); });
      return true;
    case DType::Float32:
      decode_all<float>(bytes, count, numbers);
      return true;
    case DType::Float64:
      decode_all<double>(bytes, count, numbers);
      return true;
    case DType::Complex64:
      decode_all<float>(bytes, 2 * count, numbers);
      return true;
    case DType::Complex128:
      decode_all<double>(bytes, 2 * count, numbers);
      return true;
    case DType::Int8:
      decode_all<int8_t>(bytes, count, numbers);
      return true;
    case DType::UInt8:
      decode_all<uint8_t>(bytes, count, numbers);
      return true;
    case DType::Int32:
      decode_all<int32_t>(bytes, count, numbers);
      return true;
    default:
      return false;
  }
}

#ifdef __x86_64__
/// Compilers do not find this instruction by themselves. The count is a multiple of four.
[[gnu::target("avx2,f16c")]] void convert_float16(const std::byte* bytes, int64_t count, double* numbers) {
#pragma GCC unroll 4
  for (int64_t i = 0; i < count; i += 4)
    _mm256_storeu_pd(numbers + i, _mm256_cvtps_pd(_mm_cvtph_ps(_mm_loadu_si64(bytes + 2 * i))));
}
#endif

void decode_doubles(DType type, const std::byte* bytes, int64_t count, double* numbers) {
#ifdef __x86_64__
  if (type == DType::Float16 && count % 4 == 0 && __builtin_cpu_supports("x86-64-v3"))
    return convert_float16(bytes, count, numbers);
#endif
  if (decode_in_lanes(type, bytes, count, numbers)) return;
  if (size_of(type) > 1) return prim::load_elements<double>(type, bytes, 1, {numbers, numbers + count});
  decode_all<uint8_t>(bytes, count, numbers, [&values = byte_values(type)](uint8_t code) { return values[code]; });
}

void decode_exactly(DType type, const std::byte* bytes, int64_t count, long double* numbers) {
  if (type == DType::Int64) return decode_all<int64_t>(bytes, count, numbers);
  if (type == DType::UInt64) return decode_all<uint64_t>(bytes, count, numbers);
  std::array<double, 2 * kWidenedPiece> doubles;
  decode_doubles(type, bytes, count, doubles.data());
  std::copy_n(doubles.begin(), is_complex(type) ? 2 * count : count, numbers);
}

template <class Number>
void widen_to(const View& view, Range elements, int parts, Number* numbers, const auto& decode) {
  std::array<std::byte, 2 * sizeof(double) * kWidenedPiece> scratch;
  const std::byte* const bytes = view.read(elements, scratch.data());
  decode(view.type(), bytes, elements.size(), numbers);
  // The next piece arrives while this one is summed.
  const auto size = static_cast<int64_t>(bytes == scratch.data() ? 0 : elements.size() * size_of(view.type()));
  for (int64_t offset = size; offset < 2 * size; offset += kCacheLine) __builtin_prefetch(bytes + offset);
  if (parts == 1 || is_complex(view.type())) return;
  for (int64_t i = elements.size(); i-- > 0;) {
    numbers[2 * i] = numbers[i];
    numbers[2 * i + 1] = 0;
  }
}

}  // namespace

void widen(const View& view, Range elements, int parts, double* numbers) {
  widen_to(view, elements, parts, numbers, decode_doubles);
}

void widen(const View& view, Range elements, int parts, long double* numbers) {
  widen_to(view, elements, parts, numbers, decode_exactly);
}

}  // namespace fusewright
