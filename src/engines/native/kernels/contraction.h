#pragma once

#include "engines/native/kernels/scaled_products.h"
#include "engines/native/loops/loop_routine.h"

namespace fusewright::native {

/// result[batch, row, group, column] = sum over k of A[batch, row, group, k] * B[batch, group, k, column], in float32.
/// A is affine in every index, which covers matmul, convolution without an im2col copy, and Winograd's products.
/// B is packed, whether it is constant or not.
struct Contraction {
  std::string name;
  Access a;  ///< The start of each (batch, row).
  Dim rows_per_batch;
  Run groups;    ///< With A's stride.
  Layout depth;  ///< A's offset for each k.
  Dim columns;
  BufferId b;
  PanelShape panels;
  /// If set, A and B are in this format, and `depth` counts its words.
  std::optional<ScaledFormat> scaled;

  Products products() const { return scaled ? scaled->products : Products(); }
};

/// The epilogue's rows are (batch, row) and its columns are (group, column).
std::unique_ptr<runtime::Kernel> make_contraction_kernel(Contraction contraction, const LoopNest& epilogue,
                                                         std::span<const runtime::Buffer> buffers, CodeLibrary& code);

}  // namespace fusewright::native
