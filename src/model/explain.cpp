#include "model/explain.h"

#include <algorithm>
#include <numeric>

#include "base/thread_pool.h"
#include "base/timing.h"
#include "device/device.h"
#include "engines/native/gpu/gpu_limits.h"
#include "model/placement.h"

namespace fusewright {
namespace {

constexpr double kTimingSeconds = 0.5;
constexpr int kLeastRuns = 3;
constexpr int kMostRuns = 201;

/// Gives the kernels of a run, which has warmed the caches, their median times.
std::vector<KernelProfile> median_profile(Session& session, const Call& call, std::vector<KernelProfile> kernels) {
  std::vector<std::vector<KernelProfile>> runs;
  const Stopwatch watch;
  while (std::ssize(runs) < kLeastRuns || (std::ssize(runs) < kMostRuns && watch.seconds() < kTimingSeconds)) {
    runs.push_back(session.profile(call));
  }
  for (size_t i = 0; i < kernels.size(); ++i) {
    KernelProfile& kernel = kernels[i];
    const auto median_of = [&](const auto& time) {
      std::vector<double> samples;
      for (const std::vector<KernelProfile>& run : runs) {
        // Random data may send a run another way.
        const bool is_alike = i < run.size() && run[i].task_seconds.size() == kernel.task_seconds.size();
        samples.push_back(time(is_alike ? run[i] : kernel));
      }
      return median(samples);
    };
    kernel.seconds = median_of([](const KernelProfile& timed) { return timed.seconds; });
    for (size_t task = 0; task < kernel.task_seconds.size(); ++task)
      kernel.task_seconds[task] = median_of([task](const KernelProfile& timed) { return timed.task_seconds[task]; });
  }
  return kernels;
}

/// Each stage that ran, with its inputs and guards. A model that is one program needs no heading.
std::string describe_stages(std::span<const std::shared_ptr<const flow::Binding>> bindings) {
  std::string text;
  for (const std::shared_ptr<const flow::Binding>& binding : bindings) {
    const flow::Variant& variant = *binding->variant;
    if (!variant.stage().is_whole) {
      if (!binding->plan) continue;
      text += fmt::format("stage    {}\n", variant.describe_steps());
    }
    for (size_t i = 0; i < binding->arguments.size(); ++i) {
      text += fmt::format("input    {} as [{}]\n", variant.describe_argument(i),
                          fmt::join(binding->arguments[i].type.shape, ","));
    }
    const std::vector<std::string> guards = variant.describe_guards();
    if (!guards.empty()) text += fmt::format("guards   {}\n", fmt::join(guards, ", "));
  }
  return text;
}

/// Empty unless a lower precision was asked for.
std::string describe_precisions(const Session& session, const flow::Observation& run, const Call& call) {
  const PrecisionPolicy& policy = session.policy();
  const PrecisionPlan& plan = policy.plan();
  if (!plan.check && plan.layers.empty() && plan.other_layers == Precision::Float32) return "";
  std::string text = fmt::format("plan     {}\n", to_string(plan));
  if (plan.check) {
    for (const std::string& warning : plan.check->warnings) text += fmt::format("warning  {}\n", warning);
  }
  if (!policy.substitutions().empty()) {
    text += fmt::format("widened  {}, since {} lacks what the plan asks for\n", fmt::join(policy.substitutions(), ", "),
                        session.instruction_set());
  }
  if (const std::optional<std::string> excess = session.excess(call)) {
    text += fmt::format("widened  {} layers, since {}\n", policy.widened_count(), *excess);
  }
  return text + fmt::format("layers   {}\n", count_precisions(run.layers()));
}

std::string time_columns(double seconds, double floor) {
  const double share = seconds > 0 ? floor / seconds : 0;
  return fmt::format("{:10.1f} {:10.1f} {:7.0f}%", seconds * 1e6, floor * 1e6, share * 100);
}

/// How the work of some kernels falls on the threads, if each task goes to the first thread that is free.
struct Sharing {
  size_t tasks = 0;
  double busy_seconds = 0;
  double thread_seconds = 0;  ///< With the waits for the last task of each kernel.

  void add(const KernelProfile& kernel, int threads) {
    std::vector<double> loads(threads);
    for (const double seconds : kernel.task_seconds) *std::ranges::min_element(loads) += seconds;
    tasks += kernel.task_seconds.size();
    busy_seconds += std::reduce(loads.begin(), loads.end());
    thread_seconds += std::ranges::max(loads) * threads;
  }
  std::string columns() const {
    return thread_seconds > 0 ? fmt::format("{:6} {:7.0f}%", tasks, 100 * busy_seconds / thread_seconds)
                              : fmt::format("{:>6} {:>8}", "-", "-");
  }
};

std::string tabulate(const std::vector<KernelProfile>& kernels, const MachineLimits& limits, int threads) {
  size_t width = 0;
  constexpr size_t kWidestColumn = 120;  // A launch of many kernels overruns it.
  for (const KernelProfile& kernel : kernels) width = std::clamp(kernel.description.size(), width, kWidestColumn);
  std::string text = fmt::format("{:>5} {:>10} {:>10} {:>8} {:>6} {:>8}  {:{}}  nodes\n", "#", "time us", "floor us",
                                 "reached", "tasks", "balance", "kernel", width);
  Sharing total_sharing;
  double total_seconds = 0;
  double total_floor = 0;
  for (size_t i = 0; i < kernels.size(); ++i) {
    const KernelProfile& kernel = kernels[i];
    const double floor = floor_seconds(kernel, limits);
    Sharing sharing;
    sharing.add(kernel, threads);
    total_sharing.add(kernel, threads);
    text += fmt::format("{:5} {} {}  {:{}}  {}\n", i + 1, time_columns(kernel.seconds, floor), sharing.columns(),
                        kernel.description, width, fmt::join(kernel.nodes, ", "));
    total_seconds += kernel.seconds;
    total_floor += floor;
  }
  return text + fmt::format("total {} {}\n", time_columns(total_seconds, total_floor), total_sharing.columns());
}

std::string heading(const Session& session) {
  return fmt::format("model    {}\nengine   {}\n", session.source(), session.engine_description());
}

/// For a GPU that need not be there. Only data can tell which stages follow the first, and with what sizes.
std::string explain_without_running(Session& session, const Call& call) {
  flow::Observation run;
  run.add(session.prepare(call), {});
  const bool is_whole = run.bindings()[0]->variant->stage().is_whole;
  if (!is_whole) run = session.observe(call);
  return fmt::format("{}{}{}\n{}.\n", heading(session), describe_stages(run.bindings()),
                     describe_placement(placed_nodes(run.bindings(), run.host_steps())),
                     is_whole ? "Nothing was run" : "The model was run on the CPU, to find its stages");
}

}  // namespace

double floor_seconds(const KernelProfile& kernel, const MachineLimits& limits) {
  if (kernel.operations == 0 && kernel.weight_bytes == 0) return kernel.activation_bytes / limits.bytes_per_second;
  return std::max(kernel.operations / limits.operations_per_second, kernel.weight_bytes / limits.bytes_per_second);
}

Explanation measure_call(Session& session, const Call& call) {
  if (session.settings().architecture) fail("nothing can be timed on a GPU that is named only by its kind");
  flow::Observation run = session.observe(call);
  std::vector<KernelProfile> kernels = median_profile(session, call, run.kernels());
  const Device device = session.settings().device;
  return {std::move(run), std::move(kernels),
          device.is_cpu() ? measure_machine_limits(std::min(session.threads(), available_threads()))
                          : native::gpu::measure_gpu_limits(device)};
}

std::string explain_call(Session& session, const Call& call) {
  return session.settings().architecture ? explain_without_running(session, call)
                                         : to_text(session, call, measure_call(session, call));
}

std::string to_text(const Session& session, const Call& call, const Explanation& explanation) {
  const auto& [run, kernels, limits] = explanation;
  const Device device = session.settings().device;
  const std::string runner = device.is_cpu() ? fmt::format("threads  {}, which reach", session.threads())
                                             : fmt::format("device   {}, which reaches", cuda::gpu(device).name);
  return fmt::format(
      "{}{} {:.0f} Gop/s and {:.1f} GB/s\n{}{}{}\n{}", heading(session), runner, limits.operations_per_second / 1e9,
      limits.bytes_per_second / 1e9, describe_stages(run.bindings()), describe_precisions(session, run, call),
      describe_placement(placed_nodes(run.bindings(), run.host_steps())), tabulate(kernels, limits, session.threads()));
}

}  // namespace fusewright
