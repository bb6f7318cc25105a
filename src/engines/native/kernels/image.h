#pragma once

#include "engines/native/loops/layout.h"

namespace fusewright::native {

/// A batch of float32 images whose channels lie side by side, and the grid that a window's positions form on it.
template <class Size>
struct ImageWindows {
  /// One spatial axis.
  struct Axis {
    Size extent;
    Size stride;     ///< In elements.
    Size padding;    ///< Zeros before the first element.
    Size positions;  ///< The result's extent.
  };

  BufferId buffer;
  Size offset;
  Size images;
  Size image_stride;
  Axis vertical;
  Axis horizontal;
  int64_t channels;

  /// Whether the images, each of several lines, are the whole buffer, densely and in order.
  bool fills(const runtime::Buffer& whole) const {
    const Size line = horizontal.extent * channels;
    return horizontal.stride == channels && vertical.stride == line &&
           whole.elements == images * vertical.extent * line && (images == 1 || image_stride == vertical.extent * line);
  }
  Size result_pixels() const { return images * vertical.positions * horizontal.positions; }
};

inline ImageWindows<int64_t> bind_sizes(const ImageWindows<Dim>& image, const SizeValues& sizes) {
  const auto axis = [&](const ImageWindows<Dim>::Axis& from) {
    return ImageWindows<int64_t>::Axis{sizes(from.extent), sizes(from.stride), sizes(from.padding),
                                       sizes(from.positions)};
  };
  return {image.buffer,         sizes(image.offset),    sizes(image.images), sizes(image.image_stride),
          axis(image.vertical), axis(image.horizontal), image.channels};
}

}  // namespace fusewright::native
