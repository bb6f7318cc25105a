#include "precision/policy.h"

#include <fmt/format.h>

#include <algorithm>

namespace fusewright {
namespace {

/// The precision itself, or else one that is at least as accurate on any layer. int16 does not stand in for the
/// floating-point types, since outliers can make it worse than they are.
Precision stand_in(Precision precision, std::span<const Precision> available) {
  if (std::ranges::count(available, precision) > 0) return precision;
  return precision == Precision::Int8 || precision == Precision::Int8Static ? stand_in(Precision::Int16, available)
                                                                            : Precision::Float32;
}

}  // namespace

std::string count_precisions(const PrecisionByLayer& layers) {
  std::map<Precision, int, std::greater<>> counts;
  for (const auto& [label, precision] : layers) ++counts[precision];
  std::vector<std::string> parts;
  parts.reserve(counts.size());
  for (const auto& [precision, count] : counts) parts.push_back(fmt::format("{} {}", count, name_of(precision)));
  return parts.empty() ? "none" : fmt::to_string(fmt::join(parts, ", "));
}

namespace {

std::string describe_precisions(const PrecisionPlan& plan) {
  PrecisionByLayer layers;
  for (const auto& [label, layer] : plan.layers) layers.emplace(label, layer.precision);
  if (!plan.check) {
    return layers.empty() ? fmt::format("{}, unchecked", name_of(plan.other_layers))
                          : fmt::format("unchecked; layers: {}", count_precisions(layers));
  }
  const PrecisionPlan::Check& check = *plan.check;
  return fmt::format(
      "error {:.1e} for a tolerance of {:.1e}{} on {} samples ({} held out), {:.2f}x the speed of fp32 "
      "({}, threads: {}); layers: {}",
      check.error, check.tolerance, check.custom_metric ? " by a custom metric" : "", check.samples, check.held_out,
      check.speed_up, check.instruction_set, check.threads, count_precisions(layers));
}

}  // namespace

std::string to_string(const PrecisionPlan& plan) {
  if (plan.engines.empty()) return describe_precisions(plan);
  return fmt::format("{}; engines: {}", describe_precisions(plan), fmt::join(plan.engines, ", "));
}

PrecisionPolicy::PrecisionPolicy(PrecisionPlan plan, std::span<const Precision> available) : plan_(std::move(plan)) {
  const auto runnable = [&](Precision wanted) {
    const Precision given = stand_in(wanted, available);
    if (given == wanted) return given;
    std::string note = fmt::format("{} to {}", name_of(wanted), name_of(given));
    if (std::ranges::count(substitutions_, note) == 0) substitutions_.push_back(std::move(note));
    return given;
  };
  checked_.rest = runnable(plan_.other_layers);
  checked_.statistics = plan_.statistics;
  LayerPrecisions widened = checked_;
  for (const auto& [label, layer] : plan_.layers) {
    checked_.by_layer[label] = runnable(layer.precision);
    widened.by_layer[label] = stand_in(layer.widened, available);
    widened_count_ += checked_.of(label) != widened.of(label) ? 1 : 0;
  }
  if (widened_count_ > 0) widened_ = std::move(widened);
}

std::optional<std::string> PrecisionPolicy::excess(const std::string& input, const Shape& shape) const {
  if (!plan_.check) return std::nullopt;
  const auto found = plan_.check->inputs.find(input);
  if (found == plan_.check->inputs.end() || found->second.least.size() != shape.size()) {
    return fmt::format("no sample had an input '{}' of rank {}", input, shape.size());
  }
  const auto& [least, most] = found->second;
  for (size_t axis = 1; axis < shape.size(); ++axis) {
    if (shape[axis] >= least[axis] && shape[axis] <= most[axis]) continue;
    return fmt::format("input '{}' has size {} on axis {}, beyond the checked {} to {}", input, shape[axis], axis,
                       least[axis], most[axis]);
  }
  return std::nullopt;
}

}  // namespace fusewright
