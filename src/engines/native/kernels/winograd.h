#pragma once

#include "engines/native/kernels/image.h"
#include "engines/native/kernels/panels.h"
#include "engines/native/loops/loop_routine.h"

namespace fusewright::native {

/// A convolution of stride one as three kernels whose rows are tiles of m x m results: the input's transform, a
/// contraction with one group for each position of a transformed tile, and the transform back.
struct Winograd {
  int m;
  ImageWindows<Dim> image;
  int64_t result_channels;
  int taps = 3;

  int side() const { return m + taps - 1; }
  int64_t positions() const { return int64_t{side()} * side(); }
  Dim tiles() const;
  /// Elements from one transformed tile to the next. The spare line keeps tiles out of each other's cache sets.
  int64_t tile_pitch(int64_t channels) const { return round_up(positions() * channels, 16) + 16; }
};

/// Transforms and packs one panel of constant 3x3 weights. `packer` reads the weights with (channel, line, tap) as
/// depth, in which each frame of a volume counts as more channels; `packed` is the start of all positions' matrices.
void pack_winograd_weights(int m, const Packer& packer, const std::byte* buffer, int64_t panel, float* packed);

std::unique_ptr<runtime::Kernel> make_winograd_input_kernel(const Winograd& winograd, BufferId transformed,
                                                            CodeLibrary& code);
/// Transforms each m x m tile of the image as a filter that gives `taps` results, into a packed matrix for each
/// position. Its depth is the tiles and its columns the channels.
std::unique_ptr<runtime::Kernel> make_winograd_filter_kernel(const Winograd& winograd, PanelShape panels,
                                                             BufferId packed, CodeLibrary& code);
/// The epilogue's rows are the result's pixels and its columns the channels.
std::unique_ptr<runtime::Kernel> make_winograd_output_kernel(const Winograd& winograd, BufferId products,
                                                             const LoopNest& epilogue,
                                                             std::span<const runtime::Buffer> buffers,
                                                             CodeLibrary& code);

}  // namespace fusewright::native
