#pragma once

#include "engines/native/gpu/kernels/kernel.h"
#include "engines/native/loops/loop_nest.h"
#include "fusewright/precision.h"

namespace fusewright::native::gpu {

/// One side of a contraction: for each batch, a matrix of lines (A's rows or B's columns) along the depth.
struct Operand {
  /// A coordinate that follows from the line and the depth. Outside [0, size) the element is zero and is not read.
  struct Bound {
    Layout lines;
    Layout depth;
    Dim start;
    Dim size;
  };

  DType type;  ///< float32, float16 or bfloat16.
  Access batches;
  Layout lines;
  Layout depth;
  std::vector<Bound> bounds;
  /// Whether its buffer is in the order of `pack_fragments`. The layouts then give only the counts.
  bool is_packed = false;
};

/// The float32 products of two operands. Its results are rows of (batch, row) by B's columns or, if the batches are a
/// convolution's groups, rows by (batch, column).
struct Contraction {
  std::string_view name;
  Operand a;
  Operand b;
  bool batches_are_groups = false;
  Precision precision = Precision::Float32;  ///< Or `TensorFloat32`, `Float16` or `BFloat16`.
  /// Whether B's elements need no more bits than TF32 has, as those that select or sum do.
  bool has_short_weights = false;

  Dim batches = count_of(a.batches.layout);
  Dim rows = count_of(a.lines);
  Dim columns = count_of(b.lines);
  Dim depth = count_of(a.depth);

  bool is_narrow() const { return precision == Precision::Float16 || precision == Precision::BFloat16; }
  /// What the tensor cores are given.
  DType word_type() const {
    return !is_narrow() ? DType::Float32 : precision == Precision::Float16 ? DType::Float16 : DType::BFloat16;
  }

  /// As `Kernel::typical_work` on the tensor cores.
  double typical_work() const;
  double operations(const SizeValues& sizes) const;
  std::string describe(const SizeValues& sizes, const LoopNest& epilogue) const;
  void record_uses(const LoopNest& epilogue, std::span<const runtime::Buffer> buffers, Kernel& kernel) const;
};

/// On the tensor cores.
std::unique_ptr<Kernel> make_contraction_kernel(Contraction contraction, LoopNest epilogue,
                                                std::span<const runtime::Buffer> buffers);
/// For groups of one column each, in float32, with a thread for each vector of groups.
std::unique_ptr<Kernel> make_depthwise_kernel(Contraction contraction, LoopNest epilogue,
                                              std::span<const runtime::Buffer> buffers);

}  // namespace fusewright::native::gpu
