#pragma once

#include "engines/native/kernels/panels.h"
#include "engines/native/kernels/scaled_products.h"
#include "engines/native/loops/loop_routine.h"

namespace fusewright::native {

/// result[batch, row, group, column] = sum over k of A[batch, row, group, k] * B[batch, group, k, column].
/// A is affine in every index, which covers matmul, convolution without an im2col copy, and Winograd's products.
/// B is packed, before the kernel or by it.
///
/// With products of codes, each run of adjacent elements is read to the end of its last word, where B has zeros.
struct Contraction {
  std::string name;
  Access a;  ///< The start of each (batch, row).
  Dim rows_per_batch;
  Run groups;    ///< With A's stride.
  Layout depth;  ///< A's offset for each k.
  Dim columns;
  BufferId b;
  PanelShape panels;
  Products products;
  /// Set if the products are scaled. A and B are then in this format, and `depth` counts its words.
  std::optional<ScaledFormat> scaled;
  /// Whether it has few rows, and finds B in a cache.
  bool rereads_weights = false;
  /// Whether a symbolic number of rows may well come to fit one tile, as a decoder's tokens do and an image's pixels do
  /// not.
  bool rows_may_be_few = false;
  /// Whether it is part of a step that runs many times over, as a recurrent layer's does.
  bool is_step = false;
  /// Whether A is a transposed float32 matrix, which the kernel turns piece by piece. It then has one run of depth and
  /// plain products.
  bool turns_a = false;
  /// Set if the kernel packs each block of B as it comes to it, which few rows do sooner than fetch a packed copy.
  /// B is then float32 with one run of depth, and `b` is the buffer that this walks.
  std::optional<Packing> packs_b;

  /// Of A's elements.
  int64_t element_bytes() const { return products.of_codes ? kWord / products.elements_per_word() : kWord; }
};

/// The most rows that pass over a block of B together.
constexpr int64_t kMaxBlockRows = 256;

/// The epilogue's rows are (batch, row) and its columns are (group, column).
std::unique_ptr<runtime::Kernel> make_contraction_kernel(Contraction contraction, const LoopNest& epilogue,
                                                         std::span<const runtime::Buffer> buffers, CodeLibrary& code);

}  // namespace fusewright::native
