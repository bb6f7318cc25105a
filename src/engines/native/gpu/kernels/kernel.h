#pragma once

#include "engines/native/gpu/codegen/emitter.h"
#include "engines/native/loops/loop_nest.h"

namespace fusewright::native::gpu {

/// Work that one of NVIDIA's libraries queues.
struct LibraryCall {
  struct Place {
    BufferId buffer;
    int64_t offset;  ///< In elements.
  };
  using Queue = std::function<void(std::span<void* const> places, void* scratch, void* stream)>;

  std::vector<Place> places;
  Queue queue;
  bool follows_grid = false;  ///< Or else precedes it.
};

/// How a kernel runs at one set of sizes.
struct Schedule {
  /// Equal for the schedules of one kernel that emit the same code. Sizes reach that code only as a `Number`.
  std::string key;
  std::function<void(Emitter&)> emit;
  int64_t blocks = 0;
  int64_t shared_bytes = 0;
  int64_t scratch_bytes = 0;  ///< In global memory, for all blocks.
  int64_t counters = 0;
  /// How many blocks its registers should let a multiprocessor hold; zero leaves that to the assembler.
  int resident_blocks = 0;
  /// The greatest index that it counts to, if that may pass the size of its buffers.
  int64_t greatest_index = 0;
  /// With one, the grid may have no blocks.
  std::optional<LibraryCall> call;
};

struct Contraction;

/// A grid of blocks that computes one step of a program.
class Kernel : public runtime::KernelOutline {
 public:
  /// `machine` is the share of the GPU that it can count on. The schedule must not outlive the kernel.
  virtual Schedule schedule(const SizeValues& sizes, const Machine& machine) const = 0;
  /// Floating-point operations in its contraction, if it has one.
  virtual double operations(const SizeValues& /*sizes*/) const { return 0; }
  /// What it computes, if it is a loop or one matmul: the loop, or the matmul's epilogue.
  virtual const LoopNest* nest() const { return nullptr; }
  virtual const Contraction* matmul() const { return nullptr; }

  /// If it holds several layers, those that its time counts towards.
  std::vector<int> layers;
  /// Whether its threads need most of the registers that there are.
  bool is_heavy = false;
  /// Whether it needs a launch to itself, as one that calls a library does.
  bool is_alone = false;
  /// About how many points or operations it has at the sizes that it was compiled for.
  double typical_work = 0;
  /// A constant that it reads in full, and that is worth fetching ahead.
  std::optional<BufferId> weights;
};

using KernelGraph = runtime::GraphOf<Kernel>;

}  // namespace fusewright::native::gpu
