#pragma once

#include <functional>
#include <vector>

#include "precision/estimates.h"
#include "precision/margin.h"

namespace fusewright {

/// What the search asks of a model.
struct SearchProblem {
  std::vector<TimedLayer> layers;  ///< Those that are free to change, in the order that they run in.
  PrecisionByLayer pins;
  size_t samples = 0;  ///< At least two.
  /// The errors of one sample's results when these layers are lowered: at least one, and never NaN. Calls with the same
  /// layers come together.
  std::function<std::vector<SampleError>(const PrecisionByLayer& lowered, size_t sample)> errors;
  /// Whether the time for estimating has run out. Checks are never cut short.
  std::function<bool()> out_of_time;
  /// How many samples an estimate should average over.
  size_t probes = 2;
};

/// Whether a sample is only for checking, so that nothing in a plan may come from it.
bool is_held_out(size_t sample);

/// Finds the fastest precisions that keep a tolerance. It searches on three quarters of the samples, and then checks
/// on the rest as well, always with the margin of `unseen_error_bound`.
class Search {
 public:
  struct Result {
    PrecisionByLayer layers;  ///< With the pins.
    double error = 0;         ///< The worst over all samples.
    double bound = 0;         ///< The same with its margin. Above the tolerance only if the pins alone are.
  };

  explicit Search(SearchProblem problem);
  Search(const Search&) = delete;
  Search& operator=(const Search&) = delete;

  size_t held_out() const { return held_out_.size(); }
  Result fastest_within(double tolerance);
  /// The same for a lower tolerance, by widening an earlier result's layers. This is for inputs unlike the samples,
  /// such as padded ones, so only pins stay in int8: its error grows the most with outliers that no sample had.
  Result widen(const Result& result, double tolerance);

 private:
  /// Measures these layers with the pins: on the samples of the search, until one fails, and if all hold, on the rest.
  Result verify(PrecisionByLayer layers, double tolerance);
  /// The worst samples decide whether a choice holds, so they are to guide the estimates and be tried first.
  void rank_samples(std::vector<double> errors, double bound);
  double squared_error(const PrecisionByLayer& layers) const;
  Result spend_budget(double tolerance, const LayerPrecisions* narrowest);

  SearchProblem problem_;
  Estimates estimates_;
  std::vector<size_t> searched_;  ///< The probes are the first of them.
  bool ranked_ = false;
  std::vector<size_t> held_out_;
  /// The error on the probes, as a share of the bound that goes with it.
  double probe_share_ = 0.5;
};

}  // namespace fusewright
