#pragma once

#include "engines/native/codegen/code_library.h"
#include "engines/native/kernels/simple_epilogue.h"

namespace fusewright::native {

/// Transforms one tile for all channels. The results lie position by position, or pixel by pixel.
struct InputTransformCall {
  const std::byte* const* pixels;  ///< One for each position, line by line.
  std::byte* transformed;
};
/// The last vector of each position is filled up with zeros.
struct FilterTransformCall {
  const std::byte* const* pixels;  ///< One for each tap.
  int64_t first_byte;              ///< In each of them.
  std::byte* transformed;
  int64_t position_pitch;
};
struct OutputTransformCall {
  const std::byte* products;
  std::byte* results;
  int64_t pixel_pitch;  ///< Bytes.
  int64_t line_pixels;  ///< From one line of results to the next.
  /// Of the tile's, those that lie in the image.
  int64_t lines;
  int64_t pixels;
  FinishArguments finish;
};

Routine request_input_transform(CodeLibrary& code, int m, int taps, int64_t channels);
Routine request_filter_transform(CodeLibrary& code, int m, int taps, int64_t channels);
Routine request_output_transform(CodeLibrary& code, int m, int taps, int64_t channels);

}  // namespace fusewright::native
