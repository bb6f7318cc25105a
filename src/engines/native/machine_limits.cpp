#include <algorithm>
#include <array>
#include <chrono>
#include <utility>

#include "base/memory.h"
#include "base/numbers.h"
#include "base/thread_pool.h"
#include "cache/model_cache.h"
#include "engines/native/kernels/register_tile.h"
#include "engines/native/native_engine.h"

namespace fusewright {
namespace {

/// The shortest time for `body(thread)` to end on every thread, over enough tries for the threads to find their cores.
template <class Body>
double best_seconds(int threads, const Body& body) {
  using Clock = std::chrono::steady_clock;
  Team team(threads);
  Clock::duration best = Clock::duration::max();
  const Clock::time_point deadline = Clock::now() + std::chrono::milliseconds(200);
  Clock::time_point start = Clock::now();
  do {
    team.parallel_for(threads, [&](int64_t thread, int) { body(thread); });
    const Clock::time_point end = Clock::now();
    best = std::min(best, end - std::exchange(start, end));
  } while (start < deadline);
  return std::chrono::duration<double>(best).count();
}

}  // namespace

/// Both come from register tiles: the largest, on operands in the first-level cache, and a single row, on weights
/// that no cache holds.
MachineLimits measure_machine_limits(int threads) {
  const native::Target& target = native::chosen_target();
  native::CodeLibrary code(target);
  const int rows = native::max_tile_rows(target, {}, target.tile_vectors);
  const native::Routine largest =
      native::request_register_tile(code, {}, rows, target.tile_vectors, native::Prefetch::AsAsked);
  const native::Routine single =
      native::request_register_tile(code, {}, 1, target.tile_vectors, native::Prefetch::Streaming);
  cache::ModelCache no_cache;
  code.compile(no_cache, threads, [] {});

  constexpr int64_t kMemoryBytes = int64_t{384} << 20;
  constexpr int64_t kDepth = 96;
  constexpr int64_t kCalls = 4000;
  const int64_t width = int64_t{target.lanes} * target.tile_vectors;
  const int64_t panel_bytes = kDepth * width * int64_t{sizeof(float)};
  const std::shared_ptr<std::byte> memory = allocate(kMemoryBytes);
  std::fill_n(reinterpret_cast<float*>(memory.get()), kMemoryBytes / sizeof(float), 1.0F);

  const auto run_tiles = [&](const native::Routine& tile, Range panels, int64_t advance) {
    alignas(kCacheLine) std::array<float, size_t{native::kMaxTileRows} * 64> sums{};
    std::array<const std::byte*, native::kMaxTileRows> a_rows{};
    a_rows.fill(memory.get());
    const int64_t run_offset = 0;
    for (int64_t panel = panels.begin; panel < panels.end; ++panel) {
      const std::byte* const b = memory.get() + panel * advance;
      tile(native::TileArguments{a_rows.data(), &run_offset, 1, kDepth, b, sums.data(), width * int64_t{sizeof(float)},
                                 0, b, 0});
    }
  };
  const double compute = best_seconds(threads, [&](int64_t) { run_tiles(largest, {0, kCalls}, 0); });
  const double stream = best_seconds(threads, [&](int64_t thread) {
    run_tiles(single, Range{0, kMemoryBytes / panel_bytes}.part(thread, threads), panel_bytes);
  });
  return {static_cast<double>(2 * kCalls * kDepth * rows * width * threads) / compute, kMemoryBytes / stream};
}

}  // namespace fusewright
