#pragma once

#include <span>
#include <string>
#include <vector>

#include "engines/layer_precisions.h"
#include "fusewright/precision_plan.h"

namespace fusewright {

/// Such as "70 int16, 2 fp32".
std::string count_precisions(const PrecisionByLayer& layers);

/// A plan as it applies to one machine: the precisions for inputs within the checked sizes, and for those beyond.
class PrecisionPolicy {
 public:
  /// `available` are the engine's precisions below float32.
  PrecisionPolicy(PrecisionPlan plan, std::span<const Precision> available);

  /// These for all sizes, with an empty plan.
  explicit PrecisionPolicy(LayerPrecisions precisions) : checked_(std::move(precisions)) {}

  const PrecisionPlan& plan() const { return plan_; }
  /// How an input lies beyond the checked sizes; nothing if it does not. Its batch size is free.
  std::optional<std::string> excess(const std::string& input, const Shape& shape) const;
  /// Where the two are equal they are one object, so that its address tells whether variants can be shared.
  const LayerPrecisions& precisions(bool beyond_sizes) const { return beyond_sizes && widened_ ? *widened_ : checked_; }

  /// How many layers widen beyond the checked sizes.
  int64_t widened_count() const { return widened_count_; }
  /// Such as "bf16 to fp32", for each precision of the plan that the engine lacks.
  const std::vector<std::string>& substitutions() const { return substitutions_; }

 private:
  PrecisionPlan plan_;
  LayerPrecisions checked_;
  std::optional<LayerPrecisions> widened_;
  int64_t widened_count_ = 0;
  std::vector<std::string> substitutions_;
};

}  // namespace fusewright
