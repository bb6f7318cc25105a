#pragma once

#include "engines/native/gpu/kernels/fragments.h"

namespace fusewright::native::gpu {

/// A warp's sums for some squares of rows by some of columns, on the tensor cores.
///
/// In float32 each operand is split into a high and a low TF32 number, which together keep 22 of its 24 bits or more,
/// and three products are summed: high by high, and each low by the other's high. The tensor cores truncate their sums,
/// so they sum only one step, which is then added with proper rounding.
class WarpProducts {
 public:
  WarpProducts(const Contraction& contraction, int row_squares, int column_squares);

  /// Takes what `Fragments::read` gave for each operand.
  void add(std::span<const Value> a, std::span<const Value> b) const;
  /// Whether `add` may give infinity or NaN where the plain sum does not, as when an infinity is split or an operand
  /// overflows float16.
  bool may_overflow() const;
  /// Zeros, with NaN if any of the thread's sums is not finite.
  Value probe() const;
  /// A slower form that does neither.
  void add_with_care(std::span<const Value> a, std::span<const Value> b) const;
  void clear() const;
  /// Multiplies the sums of one of the thread's lines of A.
  void scale(int line, Value factor) const;

  /// Thread 4g + t has four columns from 4t on, for each of its lines of A and each square of B.
  Value sums(int line, int column_square) const;

 private:
  const Contraction& contraction_;
  int column_lines_;
  /// By square of A and line of B, as `multiply_tiles` has them.
  std::vector<ir::Variable> sums_;
};

/// Whether the probe of any thread of the warp has NaN.
inline Value has_overflowed(Value probe) { return any_in_warp(ir::any_lane(~ir::equal(probe, probe))); }

}  // namespace fusewright::native::gpu
