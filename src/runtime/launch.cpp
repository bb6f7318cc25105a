#include "runtime/launch.h"

#include <algorithm>
#include <map>
#include <utility>

#include "base/knob.h"
#include "runtime/packing.h"

namespace fusewright::runtime {
namespace {

/// Below this, handing work to another core costs more than it saves.
const double kCyclesWorthSharing = knob("SHARE", 6'000);
/// Tasks beyond one a thread let a fast thread help a slow one, but each must be worth its start.
const double kCyclesPerTask = knob("TASK", 60'000);
const int64_t kMaxTasksPerThread = knob("MAXT", 8);
/// The parts of a core's second-level cache that a band's activations, and weights that stay there, may fill.
const int64_t kBandBytes = knob("BAND", 256) << 10;
const int64_t kResidentWeightBytes = knob("RES", 512) << 10;
/// Weights that do not stay in that cache are fetched for each band, which this many rows pay for.
const int64_t kRowsToStreamWeights = knob("STREAM", 48);
const int64_t kLookaheadBytes = knob("LOOK", 512) << 10;
const int64_t kLookMin = knob("LMIN", 8192) << 10;
const int64_t kMinBandRows = knob("MINB", 24);

int64_t task_count(double cycles, int threads) {
  const auto sharers = std::clamp<int64_t>(static_cast<int64_t>(cycles / kCyclesWorthSharing), 1, threads);
  if (threads == 1) return 1;
  return sharers * std::clamp<int64_t>(static_cast<int64_t>(cycles / kCyclesPerTask) / threads, 1, kMaxTasksPerThread);
}

/// The most parts, up to `wanted`, in which `units` divide well among the threads; one if there is no such number.
int64_t even_parts(int64_t units, int64_t wanted, int threads) {
  const int64_t sharers = std::min<int64_t>(threads, wanted);
  if (ceil_div(units, sharers) * sharers * 16 > units * 17) return 1;
  return std::min(wanted, units / sharers * sharers);
}

void cut_grid(Launch& launch, int threads) {
  const BoundKernel& kernel = *launch.steps[0].bound;
  const int64_t tasks = task_count(kernel.cycles, threads);
  const int64_t band = kernel.shared_bytes > kResidentWeightBytes ? kRowsToStreamWeights : 1;
  const int64_t bands = std::max<int64_t>(threads, kernel.rows / std::min(band, kernel.sharing_rows));
  const int64_t row_parts = even_parts(kernel.rows, std::min(tasks, bands / threads * threads), threads);
  const int64_t column_parts = even_parts(kernel.columns, tasks, threads);
  if (column_parts > 1 && (kernel.prefers_column_cuts || row_parts == 1)) {
    launch.column_parts = column_parts;
  } else if (row_parts > 1) {
    launch.row_parts = row_parts;
  } else {
    launch.column_parts = std::min(kernel.columns, tasks);
    launch.row_parts = std::min(kernel.rows, tasks / launch.column_parts);
  }
}

class LaunchPlanner {
 public:
  LaunchPlanner(const KernelGraph& graph, const SizeValues& sizes, int threads)
      : graph_(graph), sizes_(sizes), threads_(threads), uses_(graph.buffers.size()) {
    for (const auto& kernel : graph.kernels) {
      for (const auto* uses : {&kernel->reads, &kernel->writes}) {
        for (const Use& use : *uses) ++uses_[use.buffer];
      }
    }
  }

  /// Keeps together as many steps as have enough rows to pay for their weights on every thread.
  void add(const Chain& chain) {
    Launch launch;
    for (const Kernel* kernel : chain) {
      Launch::Step step{kernel, kernel->bind(sizes_)};
      if (step.bound->rows == 0 || step.bound->columns == 0) continue;
      launch.steps.push_back(std::move(step));
      if (launch.steps.size() > 1 && !has_rows_for_bands(launch)) {
        step = std::move(launch.steps.back());
        launch.steps.pop_back();
        finish(std::exchange(launch, {}));
        launch.steps.push_back(std::move(step));
      }
    }
    if (!launch.steps.empty()) finish(std::move(launch));
  }

  std::vector<Launch> launches;

 private:
  static int64_t least_band(const Launch& launch) {
    int64_t shared_bytes = 0;
    int64_t sharing_rows = 1;
    for (const Launch::Step& step : launch.steps) {
      shared_bytes += step.bound->shared_bytes;
      sharing_rows = std::max(sharing_rows, step.bound->sharing_rows);
    }
    return std::min(sharing_rows, shared_bytes > kResidentWeightBytes ? kRowsToStreamWeights : kMinBandRows);
  }

  bool has_rows_for_bands(const Launch& launch) const {
    return launch.steps[0].bound->rows >= least_band(launch) * threads_;
  }

  void finish(Launch launch) {
    if (launch.steps.size() == 1) cut_grid(launch, threads_);
    if (launch.steps.size() > 1 ||
        (launch.column_parts == 1 && has_rows_for_bands(launch) && launch.steps[0].bound->operations > 0)) {
      cut_bands(launch);
      choose_streams(launch);
    }
    launches.push_back(std::move(launch));
  }

  void cut_bands(Launch& launch) const {
    const int64_t rows = launch.steps[0].bound->rows;
    struct Candidate {
      Lifetime lifetime;
      int uses_by_rows = 0;
    };
    std::map<BufferId, Candidate> candidates;
    double cycles = 0;
    int64_t widest_row = 1;
    for (int index = 0; index < std::ssize(launch.steps); ++index) {
      const Launch::Step& step = launch.steps[index];
      cycles += step.bound->cycles;
      int64_t row_bytes = 0;
      for (const auto* uses : {&step.kernel->reads, &step.kernel->writes}) {
        for (const Use& use : *uses) {
          if (!use.by_rows) continue;
          const Buffer& buffer = graph_.buffers[use.buffer];
          const int64_t bytes = sizes_(buffer.elements) / rows * static_cast<int64_t>(size_of(buffer.type));
          Candidate& candidate = candidates.try_emplace(use.buffer, Candidate{{bytes, index}}).first->second;
          candidate.lifetime.last = index;
          ++candidate.uses_by_rows;
          row_bytes += bytes;
        }
      }
      widest_row = std::max(widest_row, row_bytes);
    }

    const int64_t most_parts = rows / least_band(launch) / threads_ * threads_;
    const int64_t parts_to_fit = ceil_div(rows * widest_row, kBandBytes);
    const int64_t tasks = task_count(cycles, threads_);
    launch.row_parts = std::min(most_parts, parts_to_fit > tasks ? round_up(parts_to_fit, threads_) : tasks);

    std::vector<Lifetime> lifetimes;
    for (auto& [buffer, candidate] : candidates) {
      if (graph_.buffers[buffer].kind != Buffer::Kind::Temporary || candidate.uses_by_rows != uses_[buffer]) continue;
      launch.locals.push_back({buffer, candidate.lifetime.bytes, 0});
      candidate.lifetime.bytes *= ceil_div(rows, launch.row_parts);
      lifetimes.push_back(candidate.lifetime);
    }
    launch.local_bytes = pack_lifetimes(lifetimes);
    for (size_t index = 0; index < lifetimes.size(); ++index) launch.locals[index].offset = lifetimes[index].offset;
  }

  void choose_streams(Launch& launch) const {
    int64_t bytes = 0;
    for (const Launch::Step& step : launch.steps) {
      launch.operations += step.bound->operations;
      for (const auto* uses : {&step.kernel->reads, &step.kernel->writes}) {
        for (const Use& use : *uses) {
          const Buffer& buffer = graph_.buffers[use.buffer];
          const int64_t elements = sizes_(buffer.elements);
          if (buffer.kind == Buffer::Kind::Constant || launch.is_local(use.buffer) ||
              2 * sizes_(use.most_elements.value_or(elements)) < elements ||
              std::ranges::count(launch.streams, use.buffer, &Launch::Stream::buffer) > 0) {
            continue;
          }
          launch.streams.push_back({use.buffer, elements * static_cast<int64_t>(size_of(buffer.type))});
          bytes += launch.streams.back().bytes;
        }
      }
    }
    if (bytes / launch.row_parts > kLookaheadBytes || bytes < kLookMin) launch.streams.clear();
  }

  const KernelGraph& graph_;
  const SizeValues& sizes_;
  int threads_;
  std::vector<int> uses_;
};

}  // namespace

bool Launch::is_local(BufferId buffer) const {
  return std::ranges::binary_search(locals, buffer, {}, &LocalBuffer::buffer);
}

int64_t Launch::scratch_bytes() const {
  int64_t most = 0;
  for (const Step& step : steps) most = std::max(most, step.bound->scratch_bytes);
  return local_bytes + most;
}

void Launch::run_task(int64_t task, std::byte** buffers, std::byte* scratch) const {
  const Range rows = Range{0, steps[0].bound->rows}.part(task % row_parts, row_parts);
  // Kernels address a local buffer as if it were whole, so its start lies before the band.
  for (const LocalBuffer& local : locals)
    buffers[local.buffer] = scratch + (local.offset - rows.begin * local.row_bytes);
  Lookahead lookahead(operations / static_cast<double>(row_parts));
  for (const auto& [buffer, bytes] : std::span(streams).first(task + 1 < row_parts ? streams.size() : 0)) {
    const Range next = Range{0, bytes}.part(task + 1, row_parts);
    lookahead.add({buffers[buffer] + next.begin, buffers[buffer] + next.end});
  }
  for (const Step& step : steps) {
    step.bound->run({buffers, scratch + local_bytes, lookahead}, rows,
                    Range{0, step.bound->columns}.part(task / row_parts, column_parts));
  }
}

std::vector<Launch> plan_launches(const KernelGraph& graph, std::span<const Chain> chains, const SizeValues& sizes,
                                  int threads) {
  LaunchPlanner planner(graph, sizes, threads);
  for (const Chain& chain : chains) planner.add(chain);
  return std::move(planner.launches);
}

}  // namespace fusewright::runtime
