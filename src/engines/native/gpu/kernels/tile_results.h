#pragma once

#include "engines/native/gpu/kernels/nest_point.h"
#include "engines/native/gpu/kernels/tiling.h"
#include "engines/native/gpu/kernels/warp_products.h"

namespace fusewright::native::gpu {

/// The tile of a contraction's results that a block makes, and its way from the warps' registers through shared memory
/// and the epilogue. Its *vectors* are numbered along whole rows.
class TileResults {
 public:
  /// All must outlive it.
  TileResults(Emitter& emitter, const Contraction& contraction, const Tiling& tiling, const Epilogue& epilogue,
              const NestForm& form);

  // The block's share.
  Value number;  ///< Of the tile.
  Value part;
  Value batch;
  Value first_row;
  Value first_column;
  // The warp's place in it.
  Value slice;
  Value warp_row;
  Value warp_column;

  /// Within the tile.
  Value warp_first_row() const { return warp_row * (kSquareSide * tiling_.rows.squares); }
  Value warp_first_column() const { return warp_column * (kSquareSide * tiling_.columns.squares); }
  /// The row of the tile that is one of the thread's lines of A.
  Value row_of_line(int line) const;

  /// Where a slice keeps a sum in shared memory.
  Address sum_at(Value of_slice, Value row, Value column) const;
  /// Calls `visit(place, sums)` for each four of the thread's sums.
  void for_each_sums(const WarpProducts& products, const std::function<void(Address, Value)>& visit) const;
  Value sums_of(int of_slice, Value vector) const;
  Value row_of(Value vector) const { return within_tile(vector).quotient; }

  /// Calls `visit(vector)` for the thread's share of those that lie within the results.
  void for_each_vector(const std::function<void(Value)>& visit) const;
  /// Runs the epilogue on `results(vector)`. `wait` makes them ready; the epilogue's first loads go ahead of it.
  void finish(const std::function<Value(Value vector)>& results, const std::function<void()>& wait) const;

 private:
  /// For a vector that lies beyond the results, the nearest that does not.
  struct Place {
    Value vector;
    Value row;
    Value column;
    Value is_inside;
  };

  int vectors() const { return tiling_.tile_words() / form_.lanes; }
  Emitter::Division within_tile(Value vector) const {
    return emitter_.divide(vector, tiling_.columns.lines() / form_.lanes);
  }
  Place place_of(Value vector) const;

  Emitter& emitter_;
  const Contraction& contraction_;
  const Tiling& tiling_;
  const Epilogue& epilogue_;
  const NestForm& form_;
};

}  // namespace fusewright::native::gpu
