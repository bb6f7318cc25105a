#include "runtime/launch_plan.h"

#include <algorithm>
#include <numeric>

#include "base/thread_pool.h"
#include "base/timing.h"
#include "runtime/borders.h"
#include "runtime/launch_planner.h"
#include "runtime/overwrites.h"
#include "runtime/packing.h"
#include "runtime/profile.h"
#include "runtime/team_choice.h"

namespace fusewright::runtime {
namespace {

/// The buffers that a launch reads or writes outside its own scratch.
std::vector<BufferId> shared_buffers(const Launch& launch) {
  std::vector<BufferId> buffers;
  for (const Launch::Step& step : launch.steps) {
    step.kernel->for_each_use([&](const Use& use) {
      if (launch.find_local(use.buffer) == nullptr) buffers.push_back(use.buffer);
    });
  }
  return buffers;
}

std::vector<std::vector<const KernelOutline*>> kernels_of(std::span<const ParallelLaunch> launches) {
  std::vector<std::vector<const KernelOutline*>> kernels(launches.size());
  for (size_t index = 0; index < launches.size(); ++index) {
    for (const Launch::Step* step : launches[index].steps()) kernels[index].push_back(step->kernel);
  }
  return kernels;
}

int threads_in_use(std::span<const ParallelLaunch> launches, int threads) {
  int64_t tasks = 1;
  for (const ParallelLaunch& launch : launches) tasks = std::max(tasks, launch.tasks());
  return static_cast<int>(std::min<int64_t>(tasks, threads));
}

/// The arena holds the temporaries, and then for each thread a table of buffer addresses and its scratch.
class LaunchPlan final : public Plan {
 public:
  LaunchPlan(const KernelGraph& graph, std::span<const Chain> chains, const SizeValues& sizes, int threads,
             ArenaPool& arenas)
      : graph_(graph),
        sizes_(sizes),
        arenas_(arenas),
        launches_(fuse_in_parallel(plan_launches(graph, chains, sizes, threads), graph.buffers, sizes, threads)),
        overwrites_(kernels_of(launches_), graph.buffers),
        threads_(threads_in_use(launches_, threads)),
        lifetimes_(graph.buffers.size()),
        table_bytes_(round_up(std::ssize(graph.buffers) * int64_t{sizeof(std::byte*)} + 1, kCacheLine)) {
    int64_t scratch_bytes = 0;
    for (int index = 0; index < std::ssize(launches_); ++index) {
      for (const Launch& branch : launches_[index].branches()) {
        scratch_bytes = std::max(scratch_bytes, branch.scratch_bytes());
        for (const BufferId buffer : shared_buffers(branch)) {
          if (graph.buffers[buffer].kind != Buffer::Kind::Temporary) continue;
          if (lifetimes_[buffer].bytes == 0) lifetimes_[buffer] = {bytes_of(buffer), index};
          lifetimes_[buffer].last = index;
        }
      }
    }
    temporary_bytes_ = threads_ > 1 ? pack_for_threads(lifetimes_) : pack_lifetimes(lifetimes_);
    thread_bytes_ = table_bytes_ + round_up(scratch_bytes, kCacheLine);
  }

  void run(std::span<const void* const> inputs, std::span<void* const> outputs) const override {
    const auto [is_alone, is_timed] = team_choice_.next();
    const std::optional<Stopwatch> watch = is_timed ? std::optional(Stopwatch()) : std::nullopt;
    const auto start = [this](Team& team, const ParallelLaunch& launch, std::byte* regions) {
      team.parallel_for(launch.tasks(), [this, &launch, regions](int64_t task, int thread) {
        run_task(launch, task, regions + thread * thread_bytes_, nullptr);
      });
    };
    execute(inputs, outputs, is_alone ? 1 : threads_, start);
    if (watch) team_choice_.report(is_alone, watch->seconds());
  }

  std::vector<KernelProfile> launches() const override {
    std::vector<KernelProfile> profiles;
    profiles.reserve(launches_.size());
    for (const ParallelLaunch& launch : launches_) profiles.push_back(describe(launch));
    return profiles;
  }

  bool can_overwrite(std::optional<size_t> input, size_t output) const override {
    return overwrites_.allows(input, output);
  }

  std::vector<KernelProfile> profile(std::span<const void* const> inputs,
                                     std::span<void* const> outputs) const override {
    struct Timing {
      double seconds;
      /// By thread and step. They give the steps' proportions.
      std::vector<std::vector<double>> step_seconds;
      std::vector<double> task_seconds;
    };
    std::vector<Timing> timings;
    timings.reserve(launches_.size());
    for (const ParallelLaunch& launch : launches_) {
      // A cache line to spare keeps the threads apart.
      timings.push_back({0, std::vector(threads_, std::vector(launch.steps().size() + kCacheLine / 8, 0.0)),
                         std::vector<double>(launch.tasks())});
    }
    // Threads that wait for a CPU would spoil the tasks' times.
    const int team_size = std::min(threads_, available_threads());
    execute(inputs, outputs, team_size, [&](Team& team, const ParallelLaunch& launch, std::byte* regions) {
      Timing& timing = timings[&launch - launches_.data()];
      const Stopwatch whole;
      team.parallel_for(launch.tasks(), [&](int64_t task, int thread) {
        const Stopwatch part;
        run_task(launch, task, regions + thread * thread_bytes_, timing.step_seconds[thread].data());
        timing.task_seconds[task] = part.seconds();
      });
      timing.seconds = whole.seconds();
    });

    std::vector<KernelProfile> profiles;
    for (const auto& [seconds, by_thread, task_seconds] : timings) {
      const ParallelLaunch& launch = launches_[profiles.size()];
      const std::vector<const Launch::Step*> steps = launch.steps();
      KernelProfile& profile = profiles.emplace_back(describe(launch));
      profile.seconds = seconds;
      profile.task_seconds = task_seconds;
      std::vector step_seconds(steps.size(), 1e-12);
      for (const std::vector<double>& own : by_thread)
        std::ranges::transform(step_seconds, own, step_seconds.begin(), std::plus());
      const double scale = seconds / std::reduce(step_seconds.begin(), step_seconds.end());
      for (size_t step = 0; step < steps.size(); ++step) {
        const std::optional<int> layer = steps[step]->kernel->layer;
        if (layer) profile.layer_seconds[graph_.origins[*layer]] += step_seconds[step] * scale;
      }
    }
    return profiles;
  }

  void watch(std::span<const void* const> inputs, std::span<void* const> outputs,
             const Watcher& watcher) const override {
    BorderReader reader(graph_, launches_, sizes_);
    // The workers are borrowed for each launch, so that the watcher can have them in between.
    execute(inputs, outputs, 1, [&](Team& /*alone*/, const ParallelLaunch& launch, std::byte* regions) {
      const Launch::AfterStep keep = std::bind_front(&BorderReader::keep_band, &reader);
      Team(threads_).parallel_for(launch.tasks(), [&](int64_t task, int thread) {
        run_task(launch, task, regions + thread * thread_bytes_, nullptr, &keep);
      });
      reader.show(launch, reinterpret_cast<std::byte**>(regions), watcher);
    });
  }

 private:
  int64_t bytes_of(BufferId id) const { return graph_.buffers[id].bytes(sizes_); }

  void run_task(const ParallelLaunch& launch, int64_t task, std::byte* region, double* step_seconds,
                const Launch::AfterStep* after_step = nullptr) const {
    launch.run_task(task, reinterpret_cast<std::byte**>(region), region + table_bytes_, step_seconds, after_step);
  }

  /// Calls `start(team, launch, the first thread's region)` for each launch.
  template <class Start>
  void execute(std::span<const void* const> inputs, std::span<void* const> outputs, int team_size,
               const Start& start) const {
    const ArenaPool::Loan arena(arenas_, temporary_bytes_ + threads_ * thread_bytes_);
    const auto region = [&](int thread) { return arena.data() + temporary_bytes_ + thread * thread_bytes_; };
    const auto table = [&](int thread) { return reinterpret_cast<std::byte**>(region(thread)); };
    for (size_t id = 0; id < graph_.buffers.size(); ++id) {
      const Buffer& buffer = graph_.buffers[id];
      const void* address = buffer.data;
      if (buffer.kind == Buffer::Kind::Temporary) address = arena.data() + lifetimes_[id].offset;
      if (buffer.kind == Buffer::Kind::Input) address = inputs[buffer.index];
      if (buffer.kind == Buffer::Kind::Output) address = outputs[buffer.index];
      table(0)[id] = static_cast<std::byte*>(const_cast<void*>(address));
    }
    for (int thread = 1; thread < threads_; ++thread) std::copy_n(table(0), graph_.buffers.size(), table(thread));

    Team team(team_size);
    for (const ParallelLaunch& launch : launches_) start(team, launch, region(0));
  }

  KernelProfile describe(const ParallelLaunch& launch) const {
    const std::vector<Launch>& all = launch.branches();
    std::vector<const KernelOutline*> kernels;
    std::vector<int> branches;
    for (int branch = 0; branch < std::ssize(all); ++branch) {
      for (const Launch::Step& step : all[branch].steps) kernels.push_back(step.kernel);
      branches.resize(kernels.size(), branch);
    }
    const auto in_memory = [&](BufferId buffer) {
      return std::ranges::none_of(all, [&](const Launch& branch) { return branch.find_local(buffer) != nullptr; });
    };
    KernelProfile profile = describe_kernels(kernels, branches, graph_.buffers, graph_.origins, sizes_, in_memory);
    for (KernelContents& kernel : profile.kernels) kernel.tasks = all[kernel.branch].tasks();
    for (const Launch::Step* step : launch.steps()) profile.operations += step->bound->operations;
    return profile;
  }

  const KernelGraph& graph_;
  SizeValues sizes_;
  ArenaPool& arenas_;
  std::vector<ParallelLaunch> launches_;
  Overwrites overwrites_;
  int threads_;
  mutable TeamChoice team_choice_{threads_};
  std::vector<Lifetime> lifetimes_;  // By buffer.
  int64_t table_bytes_;
  int64_t temporary_bytes_ = 0;
  int64_t thread_bytes_ = 0;
};

}  // namespace

std::unique_ptr<Plan> make_launch_plan(const KernelGraph& graph, std::span<const Chain> chains, const SizeValues& sizes,
                                       int threads, ArenaPool& arenas) {
  return std::make_unique<LaunchPlan>(graph, chains, sizes, threads, arenas);
}

}  // namespace fusewright::runtime
