#include "primitives/widening.h"

#include <bit>
#include <cstring>

namespace fusewright::prim {
namespace {

/// Without branches, so that the loop around it is vectorised, and without subnormal arithmetic, which may be flushed.
uint32_t from_float16(uint32_t half) {
  constexpr uint32_t kRebias = (127 - 15) << 23;
  const auto magnitude = static_cast<int32_t>(half & 0x7fff);
  const uint32_t normal = (magnitude << 13) + (magnitude >= 0x7c00 ? 2 * kRebias : kRebias);
  const auto subnormal = std::bit_cast<uint32_t>(static_cast<float>(magnitude) * 0x1p-24F);
  return (half & 0x8000) << 16 | (magnitude < 0x400 ? subnormal : normal);
}

template <class Widen>
Tensor widened(const Tensor& tensor, const Widen& widen) {
  Tensor result(DType::Float32, tensor.shape());
  const auto* const from = static_cast<const std::byte*>(tensor.data());
  auto* const to = static_cast<uint32_t*>(result.data());
  const int64_t count = tensor.elements();
  for (int64_t index = 0; index < count; ++index) {
    uint16_t bits = 0;
    std::memcpy(&bits, from + index * int64_t{sizeof bits}, sizeof bits);
    to[index] = widen(bits);
  }
  return result;
}

}  // namespace

std::optional<Tensor> widened_to_float32(const Tensor& tensor) {
  if (tensor.type() == DType::Float16) return widened(tensor, [](uint32_t bits) { return from_float16(bits); });
  if (tensor.type() == DType::BFloat16) return widened(tensor, [](uint32_t bits) { return bits << 16; });
  return std::nullopt;
}

}  // namespace fusewright::prim
