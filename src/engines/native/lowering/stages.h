#pragma once

#include <functional>
#include <map>

#include "engines/layer_precisions.h"
#include "engines/native/loops/loop_nest.h"
#include "engines/native/lowering/border_finder.h"

namespace fusewright::native {

/// One computing step before fusion: for each linear index below `count`, it reads its accesses and writes one.
struct Stage {
  enum class Kind : uint8_t {
    Copy,
    Map,
    Reduce,  ///< Folds the product of its reads. Its write has stride zero along what is reduced.
    Gather,  ///< Reads the data, then the indices.
    Tiles,   ///< A kernel that makes rows of `columns` results, and hands them to an epilogue tile by tile.
    Opaque,  ///< A kernel that fuses with nothing.
  };

  Kind kind;
  Dim count;
  std::vector<Access> reads;  ///< For the two kinds of kernel, only the buffers matter.
  Access write;
  prim::ScalarOp op = prim::ScalarOp::Cast;
  std::vector<LoopNest::IndexedAxis> indexed;
  Dim columns;
  std::function<std::unique_ptr<runtime::KernelOutline>(const LoopNest& epilogue, std::span<const runtime::Buffer>)>
      make_kernel;
  std::unique_ptr<runtime::KernelOutline> kernel;
  int origin = -1;
  prim::ValueId instruction = -1;  ///< That it was lowered for; none if it delivers an output.
  bool only_moves = false;         ///< Whether it is an opaque kernel that copies the buffer that it reads.
  /// Once kernels are made: the one that stores its result, if any does.
  const runtime::KernelOutline* writer = nullptr;

  /// Whether this one of its reads is a gather's data, of which any element may be wanted.
  bool is_indexed(const Access& read) const { return kind == Kind::Gather && &read == reads.data(); }
};

/// The three stages of a convolution by F(m,3), by their numbers.
struct WinogradStages {
  int m;
  size_t input;
  size_t products;
  size_t output;
};

/// Stages in topological order. Several may write one buffer, each its own part; no element is written twice.
struct StageGraph {
  std::vector<Stage> stages;
  std::vector<runtime::Buffer> buffers;
  /// The elements of constant buffers that are as the model has them. They have no `data` yet.
  std::map<BufferId, Constant> literals;
  std::vector<std::string> origins;
  PrecisionByLayer layers;  ///< As `Executable::layers` gives them.
  BorderFinder borders;
  /// Where each value of the program lies, unless it has stayed in codes.
  std::vector<std::optional<Strided>> places;
  std::vector<WinogradStages> winograd;

  DType type_of(BufferId buffer) const { return buffer == kOffsetsBuffer ? DType::Int64 : buffers[buffer].type; }
};

/// One line, each access written as buffer[extent:stride]...
std::string to_string(const StageGraph& graph, const Stage& stage);

}  // namespace fusewright::native
