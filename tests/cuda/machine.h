#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "device_memory.h"

/// A CUDA driver for tests, which interprets PTX on the host and reports what a GPU would leave undefined.
namespace fusewright::emulator {

constexpr int kLanes = 32;
/// A bit for each lane of a warp.
using Mask = uint32_t;
constexpr Mask kAllLanes = ~Mask{0};

/// One register of a warp. Bits above a value's width are arbitrary, so whatever reads them must extend it first.
using Lanes = std::array<uint64_t, kLanes>;

/// The registers that every kernel starts with.
enum SpecialRegister : uint8_t { kThread, kLane, kThreads, kBlock, kBlocks, kSink, kSpecialRegisters };

template <class Visit>
void for_each_lane(Mask mask, const Visit& visit) {
  for (; mask != 0; mask &= mask - 1) visit(std::countr_zero(mask));
}

/// One thread's copies to shared memory that no wait has covered yet, oldest first.
struct PendingCopies {
  struct Copy {
    std::byte* target;
    std::array<std::byte, 16> data;
    size_t bytes;
    uint64_t group;
  };

  std::vector<Copy> copies;
  uint64_t committed_groups = 0;
};

/// All that an instruction can reach.
struct Warp {
  Lanes* registers = nullptr;
  std::span<std::byte> parameters;
  std::span<std::byte> shared;
  std::span<std::byte> local;  ///< An equal part for each lane.
  DeviceMemory* global = nullptr;
  std::span<PendingCopies> pending;  ///< By lane.

  Lanes& operator[](int index) const { return registers[index]; }

  void write(int index, const Lanes& values, Mask mask) const {
    if (mask == kAllLanes) {
      registers[index] = values;
    } else {
      for_each_lane(mask, [&](int lane) { registers[index][lane] = values[lane]; });
    }
  }

  /// The lanes in which a predicate holds.
  Mask holds(int index) const {
    Mask mask = 0;
    for (int lane = 0; lane < kLanes; ++lane) mask |= static_cast<Mask>(registers[index][lane] & 1) << lane;
    return mask;
  }
};

/// Does the work of an instruction in some lanes. Throws `Error` for a fault.
using Step = std::function<void(const Warp&, Mask)>;

struct Instruction {
  enum class Flow : uint8_t {
    Next,
    Branch,
    Exit,
    Collective,  ///< Waits for the lanes of `members`.
    Barrier,     ///< Waits for the block.
  };

  Step step;
  Flow flow = Flow::Next;
  bool guard_negated = false;
  int guard = -1;    ///< A predicate register, if any.
  int members = -1;  ///< The register with the mask of lanes that take part; by default all do.
  int target = 0;    ///< Of a branch.
  int line = 0;
};

struct Kernel {
  struct Parameter {
    size_t offset;
    size_t bytes;
  };

  std::string name;
  std::vector<Parameter> parameters;
  std::vector<Instruction> instructions;
  /// What each register starts with. Constants are registers too.
  std::vector<uint64_t> registers;
  size_t local_bytes = 0;
  unsigned min_threads = 1;
  unsigned max_threads = 1024;
  size_t max_shared_bytes = size_t{48} * 1024;

  size_t parameter_bytes() const { return parameters.empty() ? 0 : parameters.back().offset + parameters.back().bytes; }
};

struct Launch {
  const Kernel* kernel;
  unsigned blocks;
  unsigned threads;
  size_t shared_bytes;
  std::vector<std::byte> parameters;
};

/// Runs the blocks one by one, in a shuffled order. Throws `Error`, which names the kernel and the line, for a fault.
void run(Launch launch, DeviceMemory& memory);

}  // namespace fusewright::emulator
