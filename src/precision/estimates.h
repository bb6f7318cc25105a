#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "engines/layer_precisions.h"

namespace fusewright {

/// A layer, and how long it takes in each precision that it can have, float32 among them.
struct TimedLayer {
  std::string label;
  std::map<Precision, double> seconds;
};

/// Whether `a` is, as a rule, no less accurate than `b`.
bool is_as_wide(Precision a, Precision b);

/// Estimates of the squared error that each layer adds in each precision, and the choices that follow from them.
/// Independent roundings add in quadrature, so a choice's squared error is about the sum over its layers. Layers are
/// measured in groups, which share their error evenly, and a group is halved only while that could buy time.
class Estimates {
 public:
  /// The squared error when these layers alone are lowered.
  using Measure = std::function<double(const PrecisionByLayer&)>;

  struct Choice {
    PrecisionByLayer layers;  ///< The lowered ones.
    double squared_error = 0;
    double seconds_saved = 0;
  };

  /// `layers` are in the order that they run in. Nothing is measured before `refine`.
  Estimates(std::vector<TimedLayer> layers, Measure measure);

  /// Each layer in its fastest precision, whatever the error.
  PrecisionByLayer fastest() const;
  /// Measures what bears on the choice within this squared error, until little is left to gain or `stop` says so.
  void refine(double budget, const std::function<bool()>& stop);
  /// Lowers layers by time saved for squared error while the budget lasts. With `narrowest`, no layer goes below that.
  Choice choose(double budget, const LayerPrecisions* narrowest = nullptr) const;

 private:
  struct Group {
    Precision precision;
    std::vector<size_t> layers;
    double squared_error = 0;
    /// Whether it has nearly all the error of the group that it is half of, so that a few layers are likely to blame.
    bool stands_out = false;
  };

  Group measure_group(Precision precision, std::vector<size_t> layers, double budget);
  double seconds_at_stake(const Group& group, const Choice& choice, double budget) const;

  std::vector<TimedLayer> layers_;
  Measure measure_;
  double most_cost_ = 0;  ///< The squared error that a second saved is worth.
  std::vector<Group> groups_;
  std::vector<std::map<Precision, double>> squared_errors_;  ///< By layer.
};

}  // namespace fusewright
