#include "runtime/launch_planner.h"

#include <algorithm>
#include <iterator>
#include <limits>
#include <map>
#include <numeric>
#include <set>
#include <utility>

#include "runtime/packing.h"

namespace fusewright::runtime {
namespace {

/// Tasks beyond one a thread let a fast thread help a slow one, but each must be worth its start.
constexpr double kCyclesPerTask = 150'000;
constexpr int64_t kMaxTasksPerThread = 8;
/// The parts of a core's second-level cache that a band's activations, and weights that stay there, may fill.
constexpr int64_t kBandBytes = 256 << 10;
constexpr int64_t kResidentWeightBytes = 512 << 10;
/// Weights that do not stay in that cache are fetched for each band, which this many rows pay for.
constexpr int64_t kRowsToStreamWeights = 48;
/// Fewer rows than this leave register tiles part empty.
constexpr int64_t kMinBandRows = 24;
constexpr int64_t kMinWideRows = 12;
/// Fetching ahead pays for buffers too large for the last cache, as long as a second band fits the core's own.
constexpr int64_t kBytesWorthLookahead = 8 << 20;
constexpr int64_t kLookaheadBytes = 512 << 10;
/// A thread's share of a window's buffer that is smaller than this stays in cache anyway.
constexpr int64_t kBytesWorthFeeding = 192 << 10;

/// The most parts, up to `wanted`, in which `units` divide well among the threads; one if there is no such number.
int64_t even_parts(int64_t units, int64_t wanted, int threads) {
  const int64_t sharers = std::min<int64_t>(threads, wanted);
  if (ceil_div(units, sharers) * sharers * 16 > units * 17) return 1;
  return std::min(wanted, units / sharers * sharers);
}

/// Cuts both ways, into the rectangles with which the busiest thread ends soonest. Each fetches its columns' weights.
void cut_rectangles(Launch& launch, int64_t tasks, int threads) {
  constexpr double kBytesPerCycle = 16;
  const BoundKernel& kernel = *launch.steps[0].bound;
  const auto largest_share = [](int64_t units, int64_t parts) {
    return static_cast<double>(ceil_div(units, parts)) / static_cast<double>(units);
  };
  double least = std::numeric_limits<double>::infinity();
  for (int64_t columns = 1; columns <= std::min(kernel.columns, tasks); ++columns) {
    for (int64_t rows = 1; rows <= std::min(kernel.rows, tasks / columns); ++rows) {
      const double of_band =
          kernel.cycles * largest_share(kernel.rows, rows) + static_cast<double>(kernel.shared_bytes) / kBytesPerCycle;
      const double cycles = of_band * largest_share(kernel.columns, columns) *
                            static_cast<double>(ceil_div(rows * columns, int64_t{threads}));
      if (cycles >= least) continue;
      least = cycles;
      launch.row_parts = rows;
      launch.column_parts = columns;
    }
  }
}

void cut_grid(Launch& launch, int threads) {
  const BoundKernel& kernel = *launch.steps[0].bound;
  const int64_t tasks = task_count(kernel.cycles, threads);
  const int64_t band =
      std::max(kernel.shared_bytes > kResidentWeightBytes ? kRowsToStreamWeights : 1, kernel.least_band);
  const int64_t bands = kernel.rows / std::min(band, kernel.sharing_rows) / threads * threads;
  const int64_t row_parts = bands == 0 ? 1 : even_parts(kernel.rows, std::min(tasks, bands), threads);
  const int64_t column_parts = even_parts(kernel.columns, tasks, threads);
  // Few long rows are cut so that each thread has one stretch of memory, as it has in the launches around this one.
  const int64_t pieces = threads / std::gcd<int64_t>(kernel.rows, threads);
  if (threads > 1 && row_parts == 1 && column_parts >= threads && kernel.rows > 1 && kernel.shared_bytes == 0 &&
      !kernel.prefers_column_cuts && kernel.rows * pieces <= kMaxTasksPerThread * threads) {
    launch.row_parts = kernel.rows;
    launch.column_parts = pieces;
    launch.goes_along_rows = true;
  } else if (column_parts > 1 && (kernel.prefers_column_cuts || row_parts == 1)) {
    launch.column_parts = column_parts;
  } else if (row_parts > 1) {
    launch.row_parts = row_parts;
  } else {
    cut_rectangles(launch, tasks, threads);
  }
}

/// The fewest rows of a band that pay for the weights of some steps.
class LeastBand {
 public:
  /// `bytes` are those that the kernel touches by rows.
  void add(const BoundKernel& kernel, int64_t bytes) {
    shared_bytes_ += kernel.shared_bytes;
    sharing_rows_ = std::max(sharing_rows_, kernel.sharing_rows);
    asked_ = std::max(asked_, kernel.least_band);
    row_bytes_ = std::max(row_bytes_, bytes / kernel.rows);
  }
  int64_t rows() const {
    const int64_t usual = shared_bytes_ > kResidentWeightBytes ? kRowsToStreamWeights : kMinBandRows;
    // Wide rows, such as Winograd's, cost more to pass between the cores than the weights cost to fetch again.
    return std::min(sharing_rows_, std::max(asked_, std::clamp(shared_bytes_ / (3 * row_bytes_), kMinWideRows, usual)));
  }

 private:
  int64_t shared_bytes_ = 0;
  int64_t sharing_rows_ = 1;
  int64_t asked_ = 1;
  int64_t row_bytes_ = 1;
};

class LaunchPlanner {
 public:
  LaunchPlanner(const KernelGraph& graph, const SizeValues& sizes, int threads)
      : graph_(graph), sizes_(sizes), threads_(threads), uses_(graph.buffers.size()) {
    for (const auto& kernel : graph.kernels) kernel->for_each_use([&](const Use& use) { ++uses_[use.buffer]; });
  }

  std::vector<Launch> plan(std::span<const Chain> chains) {
    for (const Chain& chain : chains) split(chain);
    std::vector<Launch*> writers(graph_.buffers.size());
    for (Launch& launch : launches_) {
      const std::optional<BufferId> window = launch.steps[0].kernel->window;
      if (window && writers[*window] != nullptr && !writers[*window]->steps.empty())
        move_feeder(*writers[*window], *window, launch);
      for (const Use& write : launch.steps.back().kernel->writes) writers[write.buffer] = &launch;
    }
    std::erase_if(launches_, [](const Launch& launch) { return launch.steps.empty(); });
    for (Launch& launch : launches_) {
      follow_producers(launch.steps[0]);
      cut(launch);
      if (launch.column_parts == 1 || launch.row_parts > 1) continue;
      for (const Use& write : launch.steps[0].kernel->writes)
        cut_columns_[write.buffer] = launch.steps[0].bound->columns;
    }
    return std::move(launches_);
  }

 private:
  int64_t bytes_of(BufferId id) const { return graph_.buffers[id].bytes(sizes_); }

  int64_t bytes_by_rows(const Launch::Step& step) const {
    int64_t bytes = 0;
    step.kernel->for_each_use([&](const Use& use) { bytes += use.by_rows ? bytes_of(use.buffer) : 0; });
    return bytes;
  }

  LeastBand least_band(const Launch& launch) const {
    LeastBand band;
    for (const Launch::Step& step : launch.steps) band.add(*step.bound, bytes_by_rows(step));
    return band;
  }

  bool has_rows_for_bands(const Launch& launch, const LeastBand& band) const {
    return launch.first_after_feeder().rows >= band.rows() * threads_;
  }
  bool has_rows_for_bands(const Launch& launch) const { return has_rows_for_bands(launch, least_band(launch)); }

  /// Keeps together as many steps as have enough rows to pay for their weights on every thread.
  void split(const Chain& chain) {
    const size_t first = launches_.size();
    LeastBand band;
    for (const Kernel* kernel : chain) {
      Launch::Step step{kernel, kernel->bind(sizes_)};
      if (step.bound->rows == 0 || step.bound->columns == 0) continue;
      band.add(*step.bound, bytes_by_rows(step));
      if (launches_.size() == first || !has_rows_for_bands(launches_.back(), band)) {
        launches_.emplace_back();
        band = {};
        band.add(*step.bound, bytes_by_rows(step));
      }
      launches_.back().steps.push_back(std::move(step));
    }
  }

  /// The buffer that is all this step writes, if it writes it by rows and one kernel alone reads it.
  std::optional<BufferId> private_result(const Launch::Step& step) const {
    const std::vector<Use>& writes = step.kernel->writes;
    const bool is_private = writes.size() == 1 && writes[0].by_rows && uses_[writes[0].buffer] == 2 &&
                            graph_.buffers[writes[0].buffer].kind == Buffer::Kind::Temporary;
    return is_private ? std::optional(writes[0].buffer) : std::nullopt;
  }

  /// Rows at the edges of tasks are made twice, so a feeder may leave nothing behind but the window's buffer.
  void move_feeder(Launch& before, BufferId window, Launch& launch) const {
    if (window != private_result(before.steps.back()) || before.steps.back().kernel->window ||
        before.steps.back().bound->shared_bytes > kResidentWeightBytes || !has_rows_for_bands(launch) ||
        bytes_of(window) < kBytesWorthFeeding * threads_ ||
        bytes_of(window) / before.steps.back().bound->rows != launch.steps[0].bound->window_row_bytes) {
      return;
    }
    auto feeder = before.steps.end() - 1;
    while (feeder != before.steps.begin() && feeder[-1].bound->operations == 0 &&
           std::ranges::count(feeder->kernel->reads, private_result(feeder[-1]), &Use::buffer) > 0) {
      --feeder;
    }
    launch.feeder_steps = before.steps.end() - feeder;
    launch.steps.insert(launch.steps.begin(), std::move_iterator(feeder), std::move_iterator(before.steps.end()));
    before.steps.erase(feeder, before.steps.end());
  }

  /// What threads have made by columns, they go on with by columns, rather than exchange it.
  void follow_producers(const Launch::Step& step) const {
    const auto is_cut_alike = [&](const Use& read) { return cut_columns_[read.buffer] == step.bound->columns; };
    if (step.bound->shared_bytes == 0 && std::ranges::any_of(step.kernel->reads, is_cut_alike))
      step.bound->prefers_column_cuts = true;
  }

  void cut(Launch& launch) const {
    if (launch.steps.size() == 1) {
      cut_grid(launch, threads_);
      if (launch.column_parts > 1 || !has_rows_for_bands(launch) || launch.steps[0].bound->operations == 0) return;
    }
    cut_bands(launch);
    place_locals(launch);
    choose_streams(launch);
  }

  void cut_bands(Launch& launch) const {
    int64_t most_bytes = 1;
    for (const Launch::Step& step : launch.steps) {
      launch.operations += step.bound->operations;
      most_bytes = std::max(most_bytes, bytes_by_rows(step));
    }
    const int64_t most_bands =
        std::max<int64_t>(launch.first_after_feeder().rows / least_band(launch).rows() / threads_, 1) * threads_;
    const int64_t bands_to_fit = ceil_div(most_bytes, kBandBytes);
    const int64_t tasks = task_count(launch.cycles(), threads_);
    const int64_t bands = std::min(most_bands, bands_to_fit > tasks ? round_up(bands_to_fit, threads_) : tasks);
    launch.row_parts = launch.feeder_steps > 0 ? std::min<int64_t>(bands, threads_) : bands;
    launch.bands_per_task = bands / launch.row_parts;
  }

  /// A temporary is local if every use of it is in the launch, and stays within the band or its window.
  void place_locals(Launch& launch) const {
    struct Candidate {
      Lifetime lifetime;
      int uses = 0;
    };
    std::map<BufferId, Candidate> candidates;
    const int count = static_cast<int>(launch.steps.size());
    const std::optional<BufferId> window =
        launch.feeder_steps > 0 ? launch.steps[launch.feeder_steps].kernel->window : std::nullopt;
    for (int index = 0; index < count; ++index) {
      launch.steps[index].kernel->for_each_use([&](const Use& use) {
        if (!use.by_rows && use.buffer != window) return;
        Candidate& candidate = candidates.try_emplace(use.buffer, Candidate{{.first = index}}).first->second;
        candidate.lifetime.last = index;
        ++candidate.uses;
      });
    }
    int64_t window_rows = 0;
    for (int64_t band = 0; window && band < launch.bands(); ++band) {
      window_rows = std::max(window_rows, launch.first_after_feeder().window_rows(launch.band(band)).size());
    }

    std::vector<Lifetime> lifetimes;
    for (const auto& [buffer, candidate] : candidates) {
      if (graph_.buffers[buffer].kind != Buffer::Kind::Temporary || candidate.uses != uses_[buffer]) continue;
      const auto [unused, first, last, offset] = candidate.lifetime;
      const bool of_feeder = std::cmp_less(first, launch.feeder_steps);
      const int64_t rows = launch.steps[first].bound->rows;
      launch.locals.push_back({buffer, of_feeder, bytes_of(buffer) / rows, 0});
      const int64_t bytes = launch.locals.back().row_bytes * (of_feeder ? window_rows : ceil_div(rows, launch.bands()));
      lifetimes.push_back(buffer == window ? Lifetime{bytes, 0, count} : Lifetime{bytes, first, last});
    }
    launch.local_bytes = pack_lifetimes(lifetimes);
    for (size_t index = 0; index < lifetimes.size(); ++index) launch.locals[index].offset = lifetimes[index].offset;
  }

  void choose_streams(Launch& launch) const {
    std::set<BufferId> streamed;
    int64_t bytes = 0;
    for (const Launch::Step& step : launch.steps) {
      step.kernel->for_each_use([&](const Use& use) {
        const Buffer& buffer = graph_.buffers[use.buffer];
        const bool mostly_untouched = use.most_elements && 2 * sizes_(*use.most_elements) < sizes_(buffer.elements);
        if (buffer.kind == Buffer::Kind::Constant || launch.find_local(use.buffer) != nullptr || mostly_untouched ||
            !streamed.insert(use.buffer).second) {
          return;
        }
        launch.streams.push_back({use.buffer, bytes_of(use.buffer)});
        bytes += launch.streams.back().bytes;
      });
    }
    if (bytes / launch.bands() > kLookaheadBytes || bytes < kBytesWorthLookahead) launch.streams.clear();
  }

  const KernelGraph& graph_;
  const SizeValues& sizes_;
  int threads_;
  std::vector<int> uses_;  // By buffer.
  /// By buffer: the columns of the kernel that wrote it, if that was cut between them.
  std::vector<int64_t> cut_columns_ = std::vector<int64_t>(graph_.buffers.size());
  std::vector<Launch> launches_;
};

}  // namespace

int64_t task_count(double cycles, int threads) {
  const auto sharers = std::clamp<int64_t>(static_cast<int64_t>(cycles / kCyclesWorthSharing), 1, threads);
  if (threads == 1) return 1;
  return sharers * std::clamp<int64_t>(static_cast<int64_t>(cycles / kCyclesPerTask) / threads, 1, kMaxTasksPerThread);
}

std::vector<Launch> plan_launches(const KernelGraph& graph, std::span<const Chain> chains, const SizeValues& sizes,
                                  int threads) {
  return LaunchPlanner(graph, sizes, threads).plan(chains);
}

}  // namespace fusewright::runtime
