#include "model/explain.h"

#include <algorithm>

#include "model/timing.h"

namespace fusewright {
namespace {

constexpr double kTimingSeconds = 0.5;
constexpr int kLeastRuns = 3;
constexpr int kMostRuns = 201;

/// The kernels with their median times, after one run that warms the caches.
std::vector<KernelProfile> median_profile(Session& session, const Call& call) {
  std::vector<KernelProfile> kernels = session.profile(call);
  std::vector<std::vector<double>> samples(kernels.size());
  const Stopwatch watch;
  for (int run = 0; run < kLeastRuns || (run < kMostRuns && watch.seconds() < kTimingSeconds); ++run) {
    const std::vector<KernelProfile> timed = session.profile(call);
    for (size_t i = 0; i < kernels.size(); ++i) samples[i].push_back(timed[i].seconds);
  }
  for (size_t i = 0; i < kernels.size(); ++i) kernels[i].seconds = median(samples[i]);
  return kernels;
}

std::string describe_variant(const Variant& variant, const Call& call) {
  std::string text;
  const std::vector<std::string> inputs = variant.describe_inputs();
  for (size_t i = 0; i < inputs.size(); ++i) {
    text += fmt::format("input    {} as [{}]\n", inputs[i], fmt::join(call[i].tensor->shape(), ","));
  }
  const std::vector<std::string> guards = variant.describe_guards();
  if (!guards.empty()) text += fmt::format("guards   {}\n", fmt::join(guards, ", "));
  return text;
}

/// Empty unless a lower precision was asked for.
std::string describe_precisions(const Session& session, const Variant& variant, const Call& call) {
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
  return text + fmt::format("layers   {}\n", count_precisions(variant.layers()));
}

std::string time_columns(double seconds, double floor) {
  const double share = seconds > 0 ? floor / seconds : 0;
  return fmt::format("{:10.1f} {:10.1f} {:7.0f}%", seconds * 1e6, floor * 1e6, share * 100);
}

std::string tabulate(const std::vector<KernelProfile>& kernels, const MachineLimits& limits) {
  size_t width = 0;
  for (const KernelProfile& kernel : kernels) width = std::max(width, kernel.description.size());
  std::string text =
      fmt::format("{:>5} {:>10} {:>10} {:>8}  {:{}}  nodes\n", "#", "time us", "floor us", "reached", "kernel", width);
  double total_seconds = 0;
  double total_floor = 0;
  for (size_t i = 0; i < kernels.size(); ++i) {
    const KernelProfile& kernel = kernels[i];
    const double floor = floor_seconds(kernel, limits);
    text += fmt::format("{:5} {}  {:{}}  {}\n", i + 1, time_columns(kernel.seconds, floor), kernel.description, width,
                        fmt::join(kernel.nodes, ", "));
    total_seconds += kernel.seconds;
    total_floor += floor;
  }
  return text + fmt::format("total {}\n", time_columns(total_seconds, total_floor));
}

}  // namespace

double floor_seconds(const KernelProfile& kernel, const MachineLimits& limits) {
  if (kernel.operations == 0 && kernel.weight_bytes == 0) return kernel.activation_bytes / limits.bytes_per_second;
  return std::max(kernel.operations / limits.operations_per_second, kernel.weight_bytes / limits.bytes_per_second);
}

std::string explain_call(Session& session, const Call& call) {
  const std::vector<KernelProfile> kernels = median_profile(session, call);
  const Variant& variant = *session.binding_for(call)->variant;
  const MachineLimits limits = measure_machine_limits(session.threads());
  return fmt::format("model    {}\nengine   {}\nthreads  {}, which reach {:.0f} Gop/s and {:.1f} GB/s\n{}{}\n{}",
                     session.source(), session.engine_description(), session.threads(),
                     limits.operations_per_second / 1e9, limits.bytes_per_second / 1e9, describe_variant(variant, call),
                     describe_precisions(session, variant, call), tabulate(kernels, limits));
}

}  // namespace fusewright
