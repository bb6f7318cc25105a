#pragma once

#include <cstdint>
#include <string_view>

namespace fusewright {

/// The arithmetic of a matmul or convolution with constant weights. Its inputs and results stay float32.
enum class Precision : uint8_t {
  Float32,
  Int16,     ///< Both operands, scaled so that the int32 sums cannot overflow.
  BFloat16,  ///< Both operands, with float32 sums.
  Float16,   ///< The stored weights alone.
  Int8,      ///< Both operands, with a scale for each block of a row or column.
};

/// "fp32", "int16", "bf16", "fp16" or "int8".
std::string_view name_of(Precision precision);
/// The reverse. Throws `Error`, listing the names, for any other.
Precision parse_precision(std::string_view name);

}  // namespace fusewright
