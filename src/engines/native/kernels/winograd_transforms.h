#pragma once

#include "engines/native/codegen/code_library.h"

namespace fusewright::native {

/// Transforms one tile for all channels. The results lie position by position, or pixel by pixel.
struct InputTransformCall {
  const std::byte* const* pixels;  ///< (m + 2)^2 of them, line by line.
  std::byte* transformed;
};
struct OutputTransformCall {
  const std::byte* products;
  std::byte* results;
};

Routine request_input_transform(CodeLibrary& code, int m, int64_t channels);
Routine request_output_transform(CodeLibrary& code, int m, int64_t channels);

}  // namespace fusewright::native
