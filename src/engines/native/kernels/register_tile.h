#pragma once

#include "engines/native/codegen/code_library.h"
#include "engines/native/kernels/products.h"
#include "engines/native/kernels/simple_epilogue.h"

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
  /// Weights that a later call will need, which the tile prefetches while it works.
  const std::byte* prefetch;
  int64_t prefetch_step;  ///< Bytes from each to the next; zero for none.
  // For scaled products, whose depth is one run:
  int64_t paired_length;      ///< The part of it that is paired.
  int64_t row_terms;          ///< Bytes from each row to its correction and scale.
  const void* column_terms;   ///< The panel's corrections and then its scales.
  const void* column_starts;  ///< Below float32, what the results start from unless they accumulate.
  FinishArguments finish;     ///< Applied last to float32 results; all zeros for nothing.
};

constexpr int kMaxTileRows = 8;
constexpr int kMaxTileVectors = 4;
/// The tile issues one prefetch for this many bytes of B.
constexpr int64_t kBytesPerPrefetch = 128;

/// The most rows whose sums fit the registers.
int max_tile_rows(const Target& target, Products products, int vectors);
/// Makes tiles prefetch `wanted` bytes of a panel while they work through `read`.
int64_t prefetch_step(int64_t wanted, int64_t read);
/// What a tile prefetches of B: nothing; what its arguments say; or, as the only one to read its weights, every line
/// shortly before it reads it. Only such a tile decodes grouped weights; the others are given them decoded.
enum class Prefetch : uint8_t { None, AsAsked, Streaming };
/// Successive steps go in turn to `chains` sets of sums, which are added at the end. That changes the rounding, so all
/// tiles of a kernel need the same number.
Routine request_register_tile(CodeLibrary& code, Products products, int rows, int vectors, Prefetch prefetch,
                              int chains = 1);

}  // namespace fusewright::native
