#include "engines/native/gpu/runtime/launches.h"

#include <algorithm>

namespace fusewright::native::gpu {
namespace {

/// A kernel moves ahead by at most this many launches, since its results then live longer.
constexpr int kReach = 6;
constexpr size_t kMostKernels = 8;
constexpr size_t kMostUses = 128;
/// A light kernel up to this size loses nothing among heavy ones, which leave room for few blocks.
constexpr double kLittleWork = 1 << 18;
/// What the second cache can take beside the activations.
constexpr int64_t kMostPrefetchedBytes = 12 << 20;
/// Indices up to this leave room, in an int32, for the steps that overshoot them.
constexpr int64_t kGreatestShortIndex = int64_t{1} << 30;

bool can_share(const Launch& launch, const Kernel& kernel) {
  size_t uses = kernel.reads.size() + kernel.writes.size();
  for (const Kernel* const other : launch.kernels) {
    uses += other->reads.size() + other->writes.size();
    if (other->is_alone || kernel.is_alone) return false;
    if (other->is_heavy != kernel.is_heavy && (other->is_heavy ? kernel : *other).typical_work > kLittleWork)
      return false;
  }
  return launch.kernels.size() < kMostKernels && uses <= kMostUses;
}

void plan_prefetching(std::vector<Launch>& launches) {
  Launch* earlier = nullptr;
  for (Launch& launch : launches) {
    std::vector<BufferId> weights;
    for (const Kernel* const kernel : launch.kernels) {
      if (kernel->weights) weights.push_back(*kernel->weights);
    }
    if (weights.empty()) continue;
    if (earlier != nullptr) earlier->prefetched = std::move(weights);
    earlier = &launch;
  }
}

/// One thread of each of the first blocks asks for a piece.
void emit_prefetch(Emitter& emitter, BufferId buffer, int64_t bytes) {
  constexpr int kPiece = 8 << 10;
  // As a parameter, the size leaves the code the same for more launches.
  const Value end =
      ir::convert(emitter.word({Parameter::Source::Nothing, 0, bytes / kVectorBytes * kVectorBytes}), DType::Int32);
  ir::when(ir::equal(thread_index(), kBlockThreads - 1) & (block_index() < kMostPrefetchedBytes / kPiece), [&] {
    ir::for_loop(block_index() * kPiece, end, ir::min(block_count(), kMostPrefetchedBytes / kPiece) * kPiece,
                 [&](Value start) {
                   prefetch_range(emitter.buffer(buffer, 0, DType::UInt8) + start, ir::min(end - start, kPiece));
                 });
  });
}

}  // namespace

std::vector<Launch> form_launches(const KernelGraph& graph, const std::function<bool(const Kernel&)>& may_join) {
  std::vector<Launch> launches;
  std::vector<int> ready(graph.buffers.size());  // The first launch that may read each.
  for (const std::unique_ptr<Kernel>& kernel : graph.kernels) {
    const auto count = static_cast<int>(launches.size());
    int place = std::max(0, count - kReach);
    for (const runtime::Use& read : kernel->reads) place = std::max(place, ready[read.buffer]);
    while (place < count && !can_share(launches[place], *kernel)) ++place;
    if (place < count && !may_join(*kernel)) place = count;
    (place < count ? launches[place] : launches.emplace_back()).kernels.push_back(kernel.get());
    for (const runtime::Use& write : kernel->writes) ready[write.buffer] = std::max(ready[write.buffer], place + 1);
  }
  plan_prefetching(launches);
  return launches;
}

ScheduledLaunch::ScheduledLaunch(const Launch& launch, const KernelGraph& graph, const SizeValues& sizes,
                                 const Machine& machine)
    : launch_(&launch), graph_(&graph), machine_(machine) {
  double heavy_work = 0;
  for (const Kernel* const kernel : launch.kernels) heavy_work += kernel->is_heavy ? kernel->typical_work : 0;
  int64_t greatest_index = 0;
  for (const Kernel* const kernel : launch.kernels) {
    Machine share = machine;
    if (kernel->is_heavy)
      share.multiprocessors =
          std::max(1, static_cast<int>(machine.multiprocessors * kernel->typical_work / heavy_work + 1e-6));
    parts_.push_back(kernel->schedule(sizes, share));
    greatest_index = std::max({greatest_index, parts_.back().greatest_index, parts_.back().scratch_bytes});
    kernel->for_each_use([&](const runtime::Use& use) {
      greatest_index = std::max(greatest_index, sizes(graph.buffers[use.buffer].elements));
    });
  }
  if (greatest_index > kGreatestShortIndex) index_type_ = DType::Int64;
}

std::string ScheduledLaunch::key() const {
  std::string key(name_of(index_type_));
  for (const Schedule& part : parts_) key += "; " + part.key;
  return key;
}

int ScheduledLaunch::resident_blocks() const {
  int blocks = 0;
  for (const Schedule& part : parts_)
    blocks = blocks == 0 || part.resident_blocks == 0 ? blocks + part.resident_blocks
                                                      : std::min(blocks, part.resident_blocks);
  return blocks;
}

int64_t ScheduledLaunch::shared_bytes() const {
  int64_t bytes = 0;
  int64_t heavy_blocks = 0;
  for (size_t part = 0; part < parts_.size(); ++part) {
    bytes = std::max(bytes, parts_[part].shared_bytes);
    if (launch_->kernels[part]->is_heavy) heavy_blocks += parts_[part].blocks;
  }
  // A launch that starts early would put two blocks on each multiprocessor that is idle just then, and take twice as
  // long. Asking for over half of the shared memory rules that out.
  if (machine_.overlaps_launches() && heavy_blocks > 0 && heavy_blocks <= machine_.multiprocessors) {
    bytes = std::max(bytes, machine_.shared_bytes(1) / 2 + 1024);
  }
  return bytes == 0 ? 0 : kReservedSharedBytes + bytes;
}

Signature ScheduledLaunch::emit() const {
  Signature signature;
  Emitter common(signature, machine_, 0, index_type_);
  for (const BufferId buffer : launch_->prefetched) {
    const int64_t most = kMostPrefetchedBytes / std::ssize(launch_->prefetched);
    if (machine_.overlaps_launches()) emit_prefetch(common, buffer, std::min(graph_->buffers[buffer].bytes({}), most));
  }
  const std::function<void(int)> emit_from = [&](int part) {
    Emitter emitter(signature, machine_, part, index_type_);
    const auto emit_part = [&] { parts_[part].emit(emitter); };
    if (part + 1 == std::ssize(parts_)) {
      emit_part();
      return;
    }
    const Value end = ir::convert(emitter.word({Parameter::Source::FirstBlock, part + 1, 0}), DType::Int32);
    ir::choose(block_index() < end, emit_part, [&] { emit_from(part + 1); });
  };
  emit_from(0);
  return signature;
}

}  // namespace fusewright::native::gpu
