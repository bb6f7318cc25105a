#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

namespace fusewright::native {

/// The bytes in a lane: one float32, or several narrower elements.
constexpr int64_t kWord = 4;

/// All that the generators know of an instruction set.
struct Target {
  std::string_view name;
  std::string_view llvm_cpu;
  int lanes;         ///< 32-bit elements in a vector register.
  int registers;     ///< Vector registers.
  int tile_vectors;  ///< The most vectors in a row of a contraction's register tile.
  /// Whether additions have pipes of their own beside the multiply-adds, which paired products put to work.
  bool has_spare_adders = false;
  bool has_integer_dot = false;   ///< AVX-512 VNNI.
  bool has_bfloat16_dot = false;  ///< AVX-512 BF16.

  /// The lanes of the several vectors that element-wise code works on together, to hide their latency.
  int wide_lanes() const { return lanes * (registers / 8); }
  bool has_masks_for_all_types() const { return lanes == 16; }
  bool has_variable_shuffle() const { return lanes >= 8; }
  bool has_scale_by_power_of_two() const { return lanes == 16; }
};

/// Those that this CPU can run, best first.
const std::vector<Target>& runnable_targets();
/// The best, or the one that FUSEWRIGHT_ISA names. Throws `Error` if this CPU cannot run that.
const Target& chosen_target();

}  // namespace fusewright::native
