#include "engines/native/gpu/runtime/gpu_plan.h"

#include <algorithm>
#include <list>
#include <numeric>
#include <utility>

#include "base/check.h"
#include "runtime/overwrites.h"
#include "runtime/profile.h"

namespace fusewright::native::gpu {
namespace {

/// Fewer launches than this are queued as quickly one by one.
constexpr size_t kLeastReplayed = 3;
/// A caller who holds one run's outputs during the next makes their addresses take turns.
constexpr size_t kMostReplays = 4;

/// A bad index is found only after the last launch, so a plan that checks any may overwrite nothing.
runtime::Overwrites find_overwrites(const KernelGraph& graph, std::span<const ScheduledLaunch> launches) {
  std::vector<std::vector<const runtime::KernelOutline*>> kernels;
  if (std::ranges::none_of(graph.kernels, [](const auto& kernel) { return kernel->may_fail; })) {
    for (const ScheduledLaunch& each : launches)
      kernels.emplace_back(each.launch().kernels.begin(), each.launch().kernels.end());
  }
  return {kernels, graph.buffers};
}

class GpuPlan final : public Plan {
 public:
  GpuPlan(const KernelGraph& graph, std::vector<ScheduledLaunch> launches, std::optional<CommandList> commands,
          SizeValues sizes, const Machine& machine, Workspaces& workspaces)
      : graph_(graph),
        launches_(std::move(launches)),
        commands_(std::move(commands)),
        sizes_(std::move(sizes)),
        machine_(machine),
        workspaces_(workspaces) {}

  void run(std::span<const void* const> inputs, std::span<void* const> outputs) const override {
    execute(inputs, outputs, [this](const Bases& bases) {
      const std::scoped_lock lock(replays_mutex_);
      // Sizes that come only once, as in decoding, would not repay the recording.
      const bool repays = std::exchange(has_run_, true) && launches_.size() >= kLeastReplayed;
      if (const Replay* const replay = repays ? replay_for(bases) : nullptr) {
        replay->queue();
      } else {
        queue(commands_->commands, bases, overlap_);
      }
    });
  }

  bool can_overwrite(std::optional<size_t> input, size_t output) const override {
    return overwrites_.allows(input, output);
  }

  std::vector<KernelProfile> profile(std::span<const void* const> inputs,
                                     std::span<void* const> outputs) const override {
    std::vector<KernelProfile> profiles;
    execute(inputs, outputs, [&](const Bases& bases) {
      for (const double seconds : time_commands(workspaces_.device(), commands_->commands, bases, overlap_)) {
        profiles.push_back(describe(launches_[profiles.size()], seconds));
      }
    });
    return profiles;
  }

  std::vector<KernelProfile> launches() const override {
    std::vector<KernelProfile> profiles;
    profiles.reserve(launches_.size());
    for (const ScheduledLaunch& launch : launches_) profiles.push_back(describe(launch, 0));
    return profiles;
  }

  std::map<std::string, std::string> files() const override {
    std::map<std::string, std::string> files;
    for (const ScheduledLaunch& launch : launches_) {
      files.emplace(fmt::format("kernel_{:04}.ptx", files.size() + 1),
                    fmt::format("// {}\n{}", describe(launch, 0).description, generate_ptx(launch, machine_)));
    }
    return files;
  }

 private:
  template <class Start>
  void execute(std::span<const void* const> inputs, std::span<void* const> outputs, const Start& start) const {
    if (!commands_)
      fail("a model for cuda:sm_{} is only compiled; to run it, name a GPU, such as cuda:0", machine_.architecture);
    const cuda::ContextScope scope(workspaces_.device());
    const std::shared_ptr<Workspace> workspace = workspaces_.current();
    std::unique_lock lock(workspace->mutex);
    const cuda::Owner record = commands_->checks.empty() ? nullptr : workspace->borrow_fault_record();
    start(commands_->bases(*workspace, record.get(), inputs, outputs));
    if (!record) return;
    lock.unlock();  // Other threads may queue their runs behind this one.
    cuda::synchronize(workspaces_.device());
    lock.lock();
    workspace->give_back(record);
    commands_->check_indices(*static_cast<const FaultRecord*>(record.get()));
  }

  /// Null if recording fails, as it does when another thread waits for the whole GPU meanwhile.
  const Replay* replay_for(const Bases& bases) const {
    auto found = std::ranges::find(replays_, bases, &Replay::bases);
    if (found == replays_.end() && replays_.size() == kMostReplays) {
      --found;
      if (!found->move_to(bases)) found = replays_.erase(found);
    }
    try {
      if (found == replays_.end())
        found = replays_.emplace(found, workspaces_.device(), commands_->commands, bases, overlap_);
    } catch (const Error&) {
      return nullptr;
    }
    replays_.splice(replays_.begin(), replays_, found);
    return &replays_.front();
  }

  KernelProfile describe(const ScheduledLaunch& scheduled, double seconds) const {
    const std::vector<const Kernel*>& kernels = scheduled.launch().kernels;
    std::vector<int> branches(kernels.size());
    std::iota(branches.begin(), branches.end(), 0);
    KernelProfile profile = runtime::describe_kernels({kernels.begin(), kernels.end()}, branches, graph_.buffers,
                                                      graph_.origins, sizes_, [](BufferId) { return true; });
    profile.seconds = seconds;
    for (const Kernel* const kernel : kernels) profile.operations += kernel->operations(sizes_);
    for (const Kernel* const kernel : kernels) {
      const double share = profile.operations > 0 ? kernel->operations(sizes_) / profile.operations
                                                  : 1.0 / static_cast<double>(kernels.size());
      const std::vector<int> layers = kernel->layer ? std::vector{*kernel->layer} : kernel->layers;
      for (const int layer : layers)
        profile.layer_seconds[graph_.origins[layer]] += seconds * share / static_cast<double>(layers.size());
    }
    return profile;
  }

  const KernelGraph& graph_;
  std::vector<ScheduledLaunch> launches_;
  std::optional<CommandList> commands_;
  SizeValues sizes_;
  Machine machine_;
  Workspaces& workspaces_;
  runtime::Overwrites overwrites_ = find_overwrites(graph_, launches_);
  bool overlap_ = machine_.overlaps_launches();
  mutable std::mutex replays_mutex_;
  mutable bool has_run_ = false;
  mutable std::list<Replay> replays_;  // Last used first.
};

}  // namespace

std::unique_ptr<Plan> make_gpu_plan(const KernelGraph& graph, std::vector<ScheduledLaunch> launches,
                                    std::optional<CommandList> commands, const SizeValues& sizes,
                                    const Machine& machine, Workspaces& workspaces) {
  return std::make_unique<GpuPlan>(graph, std::move(launches), std::move(commands), sizes, machine, workspaces);
}

}  // namespace fusewright::native::gpu
