#pragma once

#include "engines/native/gpu/kernels/contraction.h"

namespace fusewright::native::gpu {

/// A contraction that gives scores, a softmax along their rows, and a contraction of its result with values.
struct Attention {
  /// Which weights become zero, in place of NaN. An empty row is one that is all masked.
  enum class Zeroed : uint8_t { None, EmptyRows, EveryNan };

  Contraction scores;
  /// Of the softmax, whose rows are those of the scores. Only what lies before its reductions is used.
  LoopNest nest;
  int loaded_score;  ///< The op that stands for the first contraction's result,
  int exponent;      ///< and the one that the softmax is taken of.
  Zeroed zeroed;
  Contraction mixing;
  LoopNest epilogue;

  /// Whether a warp can hold a square of queries and of results, and the sizes give enough blocks.
  bool suits_one_kernel(const Machine& machine) const;
  std::string describe(const SizeValues& sizes) const;
};

/// Goes once through the keys, with a running maximum and sum, and stores no score.
std::unique_ptr<Kernel> make_attention_kernel(Attention attention, std::span<const runtime::Buffer> buffers);

}  // namespace fusewright::native::gpu
