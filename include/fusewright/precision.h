#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace fusewright {

/// The arithmetic of a matmul or convolution. Its inputs and results stay float32.
enum class Precision : uint8_t {
  Float32,
  Int16,            ///< Both operands, scaled so that the int32 sums cannot overflow.
  BFloat16,         ///< Both operands, with float32 sums.
  Float16,          ///< The stored weights alone; on a GPU, both operands.
  Int8,             ///< Both operands, with a scale for each block of a row or column.
  Int8Static,       ///< Both operands, with one calibrated scale for the input and one for each column of weights.
  Int8Weights,      ///< The stored weights alone, with a scale for each block of a column.
  BFloat16Weights,  ///< The stored weights alone.
  TensorFloat32,    ///< Both operands, rounded to float16's digits within float32's range. Only on a GPU.
  Int16Fine,        ///< `Int16` with three times the scales.
  Int16Weights,     ///< As `Int8Weights`, with about a seventh of `Float16`'s error.
};

/// "fp32", "int16", "bf16", "fp16", "int8", "int8-static", "int8-weights", "bf16-weights", "tf32", "int16-fine" or
/// "int16-weights".
std::string_view name_of(Precision precision);
/// The reverse. Throws `Error`, listing the names, for any other.
Precision parse_precision(std::string_view name);

/// What real inputs showed of the values that a layer multiplies by its weights.
struct InputStatistics {
  /// The range that `Int8Static` covers, which holds zero. Both ends are zero if it is unknown.
  float low = 0;
  float high = 0;
  /// By channel; both are empty if they are unknown. Lower precisions round less with them.
  std::vector<float> mean;
  std::vector<float> deviation;
};
/// By op and node name, such as "MatMul 'fc1'".
using StatisticsByLayer = std::map<std::string, InputStatistics, std::less<>>;

}  // namespace fusewright
