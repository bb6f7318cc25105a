#include "fusewright/tensor.h"

#include <algorithm>
#include <array>

#include "base/check.h"
#include "base/memory.h"
#include "base/numbers.h"

namespace fusewright {
namespace {

struct TypeFacts {
  std::string_view name;
  size_t size;
};

// clang-format off
constexpr auto kTypes = std::to_array<TypeFacts>({
    {"bool", 1}, {"int8", 1}, {"uint8", 1}, {"int16", 2}, {"uint16", 2}, {"int32", 4}, {"uint32", 4}, {"int64", 8},
    {"uint64", 8}, {"float16", 2}, {"bfloat16", 2}, {"float32", 4}, {"float64", 8},
    {"float8_e4m3fn", 1}, {"float8_e4m3fnuz", 1}, {"float8_e5m2", 1}, {"float8_e5m2fnuz", 1}, {"float8_e8m0fnu", 1},
    {"float6_e2m3fn", 1}, {"float6_e3m2fn", 1}, {"float4_e2m1fn", 1}, {"int4", 1}, {"uint4", 1}, {"int2", 1},
    {"uint2", 1}, {"complex64", 8}, {"complex128", 16}});
// clang-format on
static_assert(kTypes.size() == kTypeCount);

}  // namespace

std::string_view name_of(DType type) { return kTypes.at(static_cast<size_t>(type)).name; }
size_t size_of(DType type) { return kTypes.at(static_cast<size_t>(type)).size; }

int64_t count_elements(const Shape& shape) {
  constexpr int64_t kLimit = int64_t{1} << 40;
  int64_t nonzero = 1;
  bool empty = false;
  for (const int64_t size : shape) {
    if (size < 0) fail("shape [{}] has a negative size", fmt::join(shape, ","));
    empty |= size == 0;
    if (__builtin_mul_overflow(nonzero, std::max<int64_t>(size, 1), &nonzero) || nonzero > kLimit) {
      fail("shape [{}] is past the limit of 2^40 elements", fmt::join(shape, ","));
    }
  }
  return empty ? 0 : nonzero;
}

Tensor::Tensor(DType type, Shape shape) : Tensor(type, std::move(shape), nullptr) {
  const std::shared_ptr<std::byte> block = allocate(bytes());
  data_ = block.get();
  owner_ = block;
}

Tensor::Tensor(DType type, Shape shape, void* data, std::shared_ptr<const void> owner, Device device)
    : type_(type),
      device_(device),
      shape_(std::move(shape)),
      elements_(count_elements(shape_)),
      data_(data),
      owner_(std::move(owner)) {}

}  // namespace fusewright
