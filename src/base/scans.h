#pragma once

#include <optional>

#include "fusewright/tensor.h"

/// Searches of a tensor on the CPU for unusual elements, at the speed of memory. The elements may be unaligned.
namespace fusewright {

/// `Huge` is what is not finite, or whose square is not. It leaves out a type's lowest number, which masks are made of,
/// and every finite float16, since that is computed in float32.
enum class FloatClass : uint8_t { NotANumber, NotFinite, Huge, Subnormal, AboveSubnormal };

/// False for any type but the floats of 16 bits or more.
bool holds(const Tensor& tensor, FloatClass wanted);

/// The first element outside [least, most]. Nothing for any type but int32 and int64.
std::optional<int64_t> first_outside(const Tensor& tensor, int64_t least, int64_t most);

}  // namespace fusewright
