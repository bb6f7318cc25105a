#pragma once

#include "engines/native/kernels/scaled_products.h"

namespace fusewright::native {

/// Scales one block of each of several evenly spaced rows.
struct RowEncodingCall {
  const std::byte* source;
  int64_t source_pitch;
  const std::byte* factors;
  const std::byte* shifts;
  std::byte* scaled;
  int64_t scaled_pitch;
  int64_t terms;  ///< Bytes from the scaled block to its correction and scale.
  int64_t rows;
};

Routine request_row_encoding(CodeLibrary& code, const ScaledFormat& format, const ScaledFormat::Block& block);

}  // namespace fusewright::native
