#pragma once

#include <string>

#include "engines/native/loops/layout.h"
#include "primitives/program.h"

namespace fusewright::native {

/// The loop IR: a dataflow body over a box of axes, with affine accesses. It says nothing of any instruction set.
/// The last axis lies along the vector lanes. The other kept axes, flattened, are the nest's rows; if the last is
/// kept, its positions are the nest's columns. All reductions of a nest fold the same axes, and may feed one another.
struct LoopNest {
  struct Axis {
    Dim extent;
    bool reduced = false;
  };
  /// An axis of a gather's data that an index value selects on. An int64 index is checked; an int32 one is known to be
  /// in range, and not negative.
  struct IndexedAxis {
    Dim extent;
    Dim stride;
  };
  struct Op {
    enum class Kind : uint8_t {
      Constant,  ///< `number` or `integer`, by type.
      Tile,      ///< The float32 result of the contraction whose epilogue this nest is.
      Load,      ///< With `indexed` axes, a gather whose operands are the indices.
      Map,
      Reduce,
      Store,
    };
    Kind kind;
    DType type;
    std::vector<int> operands;  ///< Earlier ops.
    prim::ScalarOp scalar_op = prim::ScalarOp::Cast;
    double number = 0;
    int64_t integer = 0;
    bool is_shared = false;  ///< Whether it has other uses, perhaps in other nests, that must see the same bits.
    // Of loads and stores:
    BufferId buffer = kOffsetsBuffer;
    Dim offset;
    Dims strides;
    std::vector<IndexedAxis> indexed;
    std::string origin;  ///< The node to blame for an index out of range.
    /// Whether the buffer is far from the core's caches: a load is then fetched ahead, and a store goes past them.
    bool is_streamed = false;

    bool touches_memory() const { return (kind == Kind::Load || kind == Kind::Store) && buffer != kOffsetsBuffer; }
  };

  /// A reduced axis whose extent is that of a piece of a longer one. The last piece ends where the whole does.
  struct Pieces {
    size_t axis;
    size_t counter;  ///< The row axis that numbers them.
    Dim whole;
  };

  std::vector<Axis> axes;  ///< Never empty.
  std::vector<Op> ops;
  std::optional<Pieces> pieces;

  bool reduces_lanes() const { return axes.back().reduced; }
  bool is_row_axis(size_t axis) const { return !axes[axis].reduced && axis + 1 < axes.size(); }
  Dim rows() const;
  Dim columns() const { return reduces_lanes() ? 1 : axes.back().extent; }
  Dim points() const;
};

/// Removes the ops that no store needs.
void prune(LoopNest& nest);
/// The names of the operations, such as "add, max"; "copy" if there are none.
std::string summarize(const LoopNest& nest);
/// Such as "loop 128x768 add,max".
std::string describe_loop(const LoopNest& nest, const SizeValues& sizes);
/// Throws the `Error` of a gather at this node.
[[noreturn]] void fail_bad_index(const std::string& origin, int64_t index, int64_t extent);
/// Adds the nest's loads and stores to the kernel's uses.
void record_uses(const LoopNest& nest, std::span<const runtime::Buffer> buffers, runtime::KernelOutline& kernel);
/// A rough count of the cycles that one vector of points takes.
double cycles_per_vector(const LoopNest& nest);

}  // namespace fusewright::native
