#pragma once

#include "engines/native/loops/layout.h"

namespace fusewright::native {

/// For lines too short to pay for a call of `memcpy` each. Pitches count bytes.
void copy_lines(const std::byte* from, int64_t from_pitch, std::byte* to, int64_t to_pitch, int64_t lines,
                int64_t bytes);

/// to[j][i] = from[i][j] for four-byte elements, which need not be aligned. Pitches count elements.
void transpose_words(const std::byte* from, int64_t from_pitch, std::byte* to, int64_t to_pitch, int64_t rows,
                     int64_t columns);

/// A stack of matrices of elements of one, two or four bytes, each to be transposed: the copy that vector loops do
/// badly.
struct Transposition {
  Access from;  ///< The start of each matrix.
  Access to;
  Run rows;     ///< The source's rows and its pitch.
  Run columns;  ///< The source's columns and the destination's pitch.
  int64_t element_bytes;
};

std::unique_ptr<runtime::Kernel> make_transpose_kernel(Transposition transposition);

}  // namespace fusewright::native
