#include "machine.h"

#include <algorithm>
#include <numeric>
#include <optional>
#include <random>

#include "base/check.h"

namespace fusewright::emulator {
namespace {

using Flow = Instruction::Flow;

/// Lanes of a warp that are at the same instruction.
struct Path {
  int position;
  Mask lanes;
  bool waits = false;  ///< For other lanes to reach its instruction.
};

/// Runs one warp. Lanes that diverge run apart, the earliest path first, and join when they meet.
class WarpRunner {
 public:
  WarpRunner(const Kernel& kernel, const Warp& warp) : code_(kernel.instructions), warp_(warp) {}

  void start(uint64_t block) {
    warp_[kBlock].fill(block);
    for (PendingCopies& lane : warp_.pending) lane.copies.clear();
    paths_ = {{0, kAllLanes}};
  }

  /// Runs until all lanes pass a barrier, whose line it returns, or have exited.
  std::optional<int> run() {
    while (!paths_.empty()) {
      const auto next =
          std::ranges::min_element(paths_, {}, [](const Path& p) { return std::pair(p.waits, p.position); });
      const Path path = *next;
      paths_.erase(next);
      const auto line = [&] { return fmt::format("line {}", code_[position_].line); };
      if (in_context(line, [&] { return follow(path); })) return code_[position_].line;
    }
    return std::nullopt;
  }

 private:
  /// Runs a path until it branches, waits or meets another. Returns whether it passed a barrier.
  bool follow(const Path& path) {
    position_ = path.position;
    if (path.waits) fail("only the lanes {:#010x} of a warp reach an instruction that waits for more", path.lanes);
    int meeting = static_cast<int>(code_.size());
    for (const Path& other : paths_) {
      if (other.position > position_) meeting = std::min(meeting, other.position);
    }
    for (; position_ < meeting; ++position_) {
      const Instruction& instruction = code_[position_];
      Mask lanes = path.lanes;
      if (instruction.guard >= 0) lanes &= warp_.holds(instruction.guard) ^ (instruction.guard_negated ? kAllLanes : 0);
      if (lanes == 0) continue;
      if (instruction.flow == Flow::Branch || instruction.flow == Flow::Exit) {
        if (instruction.flow == Flow::Branch) add({instruction.target, lanes});
        add({position_ + 1, path.lanes & ~lanes});
        return false;
      }
      if (instruction.flow != Flow::Next && !has_members(instruction, lanes)) {
        add({position_, path.lanes, true});
        return false;
      }
      if (instruction.flow == Flow::Barrier) {
        add({position_ + 1, lanes});
        return true;
      }
      instruction.step(warp_, lanes);
    }
    add({position_, path.lanes});
    return false;
  }

  bool has_members(const Instruction& instruction, Mask lanes) const {
    if (instruction.members < 0) return lanes == kAllLanes;
    return (static_cast<Mask>(warp_[instruction.members][std::countr_zero(lanes)]) & ~lanes) == 0;
  }

  void add(const Path& path) {
    if (path.lanes == 0) return;
    const auto same = std::ranges::find(paths_, path.position, &Path::position);
    if (same == paths_.end())
      paths_.push_back(path);
    else
      *same = {path.position, path.lanes | same->lanes};
  }

  std::span<const Instruction> code_;
  Warp warp_;
  std::vector<Path> paths_;
  int position_ = 0;
};

/// Each warp runs alone from one barrier to the next, in a new order, so that a missing barrier changes the result.
void run_block(std::vector<WarpRunner>& warps, unsigned block, std::minstd_rand& random) {
  for (WarpRunner& warp : warps) warp.start(block);
  for (std::optional<int> barrier = 0; barrier;) {
    std::ranges::shuffle(warps, random);
    barrier = warps.front().run();
    for (WarpRunner& warp : std::span(warps).subspan(1)) {
      const std::optional<int> reached = warp.run();
      if (reached != barrier) fail("line {}: not all warps reach the barrier", barrier ? *barrier : *reached);
    }
  }
}

void initialise(const Warp& warp, const Launch& launch, unsigned first_thread) {
  const std::vector<uint64_t>& values = launch.kernel->registers;
  for (size_t i = 0; i < values.size(); ++i) warp.registers[i].fill(values[i]);
  std::iota(warp[kThread].begin(), warp[kThread].end(), first_thread);
  std::iota(warp[kLane].begin(), warp[kLane].end(), 0);
  warp[kThreads].fill(launch.threads);
  warp[kBlocks].fill(launch.blocks);
}

}  // namespace

void run(Launch launch, DeviceMemory& memory) {
  const Kernel& kernel = *launch.kernel;
  // Kept between launches, most of which would take longer to map it than to run.
  thread_local std::vector<Lanes> registers;
  registers.resize(std::max(registers.size(), launch.threads / kLanes * kernel.registers.size()));
  std::vector<std::byte> shared(launch.shared_bytes);
  std::vector<std::byte> local(launch.threads * kernel.local_bytes);
  std::vector<PendingCopies> pending(launch.threads);

  std::vector<WarpRunner> warps;
  for (unsigned thread = 0; thread < launch.threads; thread += kLanes) {
    const Warp warp{&registers[thread / kLanes * kernel.registers.size()],
                    launch.parameters,
                    shared,
                    std::span(local).subspan(thread * kernel.local_bytes, kLanes * kernel.local_bytes),
                    &memory,
                    std::span(pending).subspan(thread, kLanes)};
    initialise(warp, launch, thread);
    warps.emplace_back(kernel, warp);
  }

  std::minstd_rand random(launch.blocks);
  std::vector<unsigned> blocks(launch.blocks);
  std::iota(blocks.begin(), blocks.end(), 0);
  std::ranges::shuffle(blocks, random);
  for (const unsigned block : blocks) {
    std::ranges::fill(shared, kPoison);
    std::ranges::fill(local, kPoison);
    in_context([&] { return fmt::format("kernel {}, block {}", kernel.name, block); },
               [&] { run_block(warps, block, random); });
  }
}

}  // namespace fusewright::emulator
