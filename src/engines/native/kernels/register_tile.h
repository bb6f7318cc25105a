#pragma once

#include "engines/native/codegen/code_library.h"

namespace fusewright::native {

/// The innermost step of every contraction: C[rows, vectors] (+)= A[rows, depth] B[depth, vectors], with C in
/// registers. It moves 32-bit words, each holding what one dot-product step consumes, which for fp32 is one element.
struct TileArguments {
  const std::byte* const* a_rows;
  /// The depth is `run_count` runs of `run_length` adjacent words, each this many bytes into every row.
  const int64_t* run_offsets;
  int64_t run_count;
  int64_t run_length;
  const void* b;  ///< A packed panel: whole vectors, depth by depth.
  void* c;
  int64_t c_pitch;     ///< Bytes.
  int64_t accumulate;  ///< Whether to add to C. The sum over this call's depth always starts from zero.
  /// Weights that a later call will need. While it works, the tile prefetches from here at `1 / prefetch_slowdown` of
  /// the rate at which it reads B, so that that many calls together fetch a block as large as theirs.
  const std::byte* prefetch;
  int64_t prefetch_step;  ///< From `prefetch_step(slowdown)`; zero for none.
};

constexpr int kMaxTileRows = 8;
constexpr int kMaxTileVectors = 4;

/// The most rows whose sums fit the registers.
int max_tile_rows(const Target& target, int vectors);
int64_t prefetch_step(int64_t slowdown);
Routine request_register_tile(CodeLibrary& code, int rows, int vectors);

}  // namespace fusewright::native
