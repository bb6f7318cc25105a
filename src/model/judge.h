#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "model/progress.h"
#include "model/sample_files.h"
#include "model/session.h"
#include "precision/margin.h"

namespace fusewright {

/// Measures the error of lowered layers on samples, against the results in float32.
class Judge {
 public:
  /// Runs each sample in float32. Throws `Error` if one does not fit the model, or if its results cannot show an
  /// error. `metric` may be empty. The arguments must outlive the judge.
  Judge(const Session& model, std::span<const Sample> samples, const Metric& metric,
        std::shared_ptr<const StatisticsByLayer> statistics, Progress& progress);

  /// One for each value that is judged, or the metric's; at least one, and never NaN.
  std::vector<SampleError> errors(const PrecisionByLayer& lowered, size_t sample);
  /// Where the float32 results are a poor yardstick, though not a useless one.
  const std::vector<std::string>& warnings() const { return warnings_; }
  /// Over all samples, of the same model on other engines. Its plan must list its layers.
  double worst_error(const Session& other);

 private:
  std::vector<Tensor> results(const PrecisionByLayer& lowered, size_t sample);
  void take_references();

  const Session& model_;
  std::span<const Sample> samples_;
  const Metric& metric_;
  std::shared_ptr<const StatisticsByLayer> statistics_;
  Progress& progress_;
  std::vector<std::vector<Tensor>> references_;
  std::vector<std::string> warnings_;
  PrecisionByLayer lowered_;
  std::unique_ptr<Session> trial_;     ///< Has those precisions.
  std::vector<flow::Origin> origins_;  ///< Of the last results.
};

}  // namespace fusewright
