#pragma once

#include "engines/native/kernels/image.h"
#include "engines/native/loops/loop_routine.h"

namespace fusewright::native {

/// A convolution of each channel, or small group of them, with its own window, vectorised over channels. Padding is
/// skipped, not stored.
struct Depthwise {
  struct Taps {
    int64_t count;
    int64_t stride;
    int64_t dilation;
  };
  /// A line of the window is unrolled, so it may not be longer.
  static constexpr int64_t kMaxWidth = 32;

  ImageWindows<Dim> image;  ///< Its horizontal stride is static.
  Taps vertical;
  Taps horizontal;
  BufferId weights;  ///< Packed in panels of one vector, the depth being (line, channel of the group, tap).
  /// Each result mixes this many neighbouring channels, which divides the lanes.
  int64_t group = 1;

  int64_t depth() const { return vertical.count * group * horizontal.count; }
};

/// The epilogue's rows are the result's pixels and its columns the channels.
std::unique_ptr<runtime::Kernel> make_depthwise_kernel(Depthwise depthwise, const LoopNest& epilogue,
                                                       std::span<const runtime::Buffer> buffers, CodeLibrary& code);

}  // namespace fusewright::native
