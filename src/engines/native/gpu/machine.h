#pragma once

#include <cstdint>

/// The native engine on NVIDIA's GPUs.
namespace fusewright::native::gpu {

constexpr int kWarpThreads = 32;
/// Of every kernel, so that any can share a launch.
constexpr int kBlockThreads = 256;
constexpr int kBlockWarps = kBlockThreads / kWarpThreads;
/// The widest access of one thread.
constexpr int64_t kVectorBytes = 16;

/// What a block may use on every GPU that we run on.
constexpr int64_t kMostSharedBytes = 96 << 10;

/// All that schedules and code know of a GPU.
struct Machine {
  static constexpr int kOldestArchitecture = 80;

  int architecture;  ///< The compute capability, such as 90.
  int multiprocessors;

  /// Whether a launch can start before the one that it follows has ended, and fetch ranges into the second cache.
  bool overlaps_launches() const { return architecture >= 90; }
};

}  // namespace fusewright::native::gpu
