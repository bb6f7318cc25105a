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

/// All that schedules and code know of a GPU.
struct Machine {
  static constexpr int kOldestArchitecture = 80;

  int architecture;  ///< The compute capability, such as 90.
  int multiprocessors;

  /// What a block may use if a multiprocessor is to hold this many.
  int64_t shared_bytes(int resident_blocks) const {
    const int64_t kibibytes = architecture / 10 == 9 || architecture / 10 == 10 ? 228 : architecture == 80 ? 164 : 100;
    // The driver and the launch keep some for themselves.
    return (kibibytes / resident_blocks - 2) << 10;
  }
  /// Whether a launch can start before the one that it follows has ended, and fetch ranges into the second cache.
  bool overlaps_launches() const { return architecture >= 90; }
};

}  // namespace fusewright::native::gpu
