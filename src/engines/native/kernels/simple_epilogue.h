#pragma once

#include <array>
#include <limits>

#include "engines/native/codegen/ir.h"
#include "engines/native/loops/loop_nest.h"

namespace fusewright::native {

/// The commonest epilogue as data, so that code shared by all kernels can apply it in registers:
/// result = min(max(sum + addends[0] + addends[1], low), high), where each part is optional. Without any, the sums may
/// be int32.
struct SimpleEpilogue {
  /// A matrix whose columns lie side by side. A bias has the pitch zero.
  struct Operand {
    BufferId buffer;
    Dim offset;
    Dim pitch;
  };
  static constexpr size_t kMostAddends = 2;

  /// Nothing if the nest does anything else.
  static std::optional<SimpleEpilogue> recognize(const LoopNest& nest);

  std::vector<Operand> addends;
  float low = -std::numeric_limits<float>::infinity();
  float high = std::numeric_limits<float>::infinity();
  Operand result;
};

/// What generated code reads of a `SimpleEpilogue`, for one tile.
struct FinishArguments {
  struct Addend {
    const std::byte* start;  ///< At the tile's first row and column.
    int64_t pitch;           ///< Bytes.
  };
  int64_t addend_count;
  std::array<Addend, SimpleEpilogue::kMostAddends> addends;
  int64_t clamps;
  float low;
  float high;
};

class BoundSimpleEpilogue {
 public:
  BoundSimpleEpilogue(const SimpleEpilogue& epilogue, const SizeValues& sizes);

  std::byte* result(const runtime::Frame& frame, int64_t row, int64_t column) const {
    return result_.at(frame, row, column);
  }
  int64_t result_pitch() const { return result_.pitch; }
  /// For the tile whose first row and column are these.
  void describe_tile(const runtime::Frame& frame, int64_t row, int64_t column, FinishArguments& finish) const {
    finish = constants_;
    for (int64_t index = 0; index < constants_.addend_count; ++index)
      finish.addends[index].start = addends_[index].at(frame, row, column);
  }

 private:
  struct Operand {
    BufferId buffer;
    int64_t offset;  // Bytes, as is the pitch.
    int64_t pitch;

    std::byte* at(const runtime::Frame& frame, int64_t row, int64_t column) const {
      return frame.buffers[buffer] + offset + row * pitch + column * int64_t{sizeof(float)};
    }
  };
  std::array<Operand, SimpleEpilogue::kMostAddends> addends_{};
  Operand result_{};
  FinishArguments constants_{};
};

/// One vector of a tile's sums, and its place from the tile's first row and column.
struct TileSum {
  ir::Variable value;
  ir::Value row;
  ir::Value column_bytes;
};

/// Emits a loop over the addends of the `FinishArguments` at `finish`.
void for_each_addend(ir::Address finish, const std::function<void(ir::Address start, ir::Value pitch)>& body);
/// Emits the epilogue that they describe.
void generate_simple_epilogue(ir::Address finish, std::span<const TileSum> sums, ir::Value mask = {});
/// The same, and then stores the sums. Where several have one place, as those beyond a tile's edge do, the first stays.
void finish_and_store(ir::Address finish, std::span<const TileSum> sums, ir::Address results, ir::Value pitch,
                      ir::Value mask);

}  // namespace fusewright::native
