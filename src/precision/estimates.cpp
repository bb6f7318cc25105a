#include "precision/estimates.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <optional>
#include <queue>

namespace fusewright {
namespace {

constexpr std::array kWidestFirst{
    Precision::Float32,       Precision::Int16Weights, Precision::Int16Fine,       Precision::Int16,
    Precision::TensorFloat32, Precision::Float16,      Precision::BFloat16Weights, Precision::BFloat16,
    Precision::Int8Weights,   Precision::Int8,         Precision::Int8Static};
/// A smaller gain, as a share of the layer's time, may be noise and is not worth any error.
constexpr double kLeastGain = 0.03;
/// A group is left whole if less than this share of all the layers' time hangs on it.
constexpr double kLeastStake = 0.004;
constexpr double kStandingOut = 30;
/// A step is taken only at a rate at which the whole budget would save this share of the time. What is not spent stays
/// as margin.
constexpr double kLeastReturn = 0.03;

auto narrowness(Precision precision) { return std::ranges::find(kWidestFirst, precision) - kWidestFirst.begin(); }

bool is_faster(const TimedLayer& layer, Precision a, Precision b) {
  return layer.seconds.at(a) < (1 - kLeastGain) * layer.seconds.at(b);
}

/// A rare outlier in an input harms only a precision that rounds the input. Such a one must therefore be clearly faster
/// than one with weights as short that does not.
std::vector<TimedLayer> without_needless_rounding(std::vector<TimedLayer> layers) {
  constexpr double kClearGain = 0.15;
  using enum Precision;
  constexpr std::array kRivals{std::pair(Int16, Int16Weights),     std::pair(Int16, Float16),
                               std::pair(Int16Fine, Int16Weights), std::pair(Int16Fine, Float16),
                               std::pair(BFloat16, Int16Weights),  std::pair(BFloat16, Float16),
                               std::pair(Int8, Int8Weights)};
  for (TimedLayer& layer : layers) {
    std::map<Precision, double>& seconds = layer.seconds;
    for (const auto& [both, weights_alone] : kRivals) {
      if (seconds.contains(both) && seconds.contains(weights_alone) && is_faster(layer, weights_alone, Float32) &&
          seconds[both] > (1 - kClearGain) * seconds[weights_alone]) {
        seconds.erase(both);
      }
    }
  }
  return layers;
}

}  // namespace

bool is_as_wide(Precision a, Precision b) { return narrowness(a) <= narrowness(b); }

Estimates::Estimates(std::vector<TimedLayer> layers, Measure measure)
    : layers_(without_needless_rounding(std::move(layers))),
      measure_(std::move(measure)),
      squared_errors_(layers_.size(), {{Precision::Float32, 0}}) {}

PrecisionByLayer Estimates::fastest() const {
  PrecisionByLayer lowered;
  for (const TimedLayer& layer : layers_) {
    Precision best = Precision::Float32;
    for (const Precision precision : kWidestFirst) {
      if (layer.seconds.contains(precision) && is_faster(layer, precision, best)) best = precision;
    }
    if (best != Precision::Float32) lowered.emplace(layer.label, best);
  }
  return lowered;
}

Estimates::Group Estimates::measure_group(Precision precision, std::vector<size_t> layers, double budget) {
  PrecisionByLayer lowered;
  for (const size_t layer : layers) lowered.emplace(layers_[layer].label, precision);
  const auto count = static_cast<double>(layers.size());
  // Never zero, even by a metric that moves in steps, so that a falling budget drops the narrowest layers first; and
  // never infinite, so that one layer that overflows can still be told from the rest of its group.
  const double least = 1e-10 * budget * std::pow(4, narrowness(precision));
  const double share = std::clamp(measure_(lowered) / count, least, 100 * budget);
  for (const size_t layer : layers) squared_errors_[layer][precision] = share;
  return {precision, std::move(layers), share * count};
}

/// Layers that are chosen matter by the budget that they use up, and others by the chance that any of them would fit.
double Estimates::seconds_at_stake(const Group& group, const Choice& choice, double budget) const {
  if (group.layers.size() < 2) return 0;
  const double used = std::min(1.0, group.squared_error / budget);
  const double layer_error = group.squared_error / static_cast<double>(group.layers.size());
  const double chance = group.stands_out ? 1 : std::min(1.0, std::sqrt(budget / layer_error));
  double seconds = 0;
  for (const size_t index : group.layers) {
    const TimedLayer& layer = layers_[index];
    const auto found = choice.layers.find(layer.label);
    const Precision chosen = found == choice.layers.end() ? Precision::Float32 : found->second;
    if (chosen == group.precision) {
      seconds += used * (layer.seconds.at(Precision::Float32) - layer.seconds.at(chosen));
    } else if (is_faster(layer, group.precision, chosen)) {
      seconds += chance * (layer.seconds.at(chosen) - layer.seconds.at(group.precision));
    }
  }
  return seconds;
}

void Estimates::refine(double budget, const std::function<bool()>& stop) {
  double total_seconds = 0;
  std::map<Precision, std::vector<size_t>> gainers;
  for (size_t index = 0; index < layers_.size(); ++index) {
    const TimedLayer& layer = layers_[index];
    total_seconds += layer.seconds.at(Precision::Float32);
    for (const auto& [precision, seconds] : layer.seconds) {
      if (is_faster(layer, precision, Precision::Float32)) gainers[precision].push_back(index);
    }
  }
  most_cost_ = budget / (kLeastReturn * total_seconds);
  if (groups_.empty()) {
    for (auto& [precision, layers] : gainers) groups_.push_back(measure_group(precision, std::move(layers), budget));
  }

  while (!groups_.empty() && !stop()) {
    const Choice choice = choose(budget);
    const auto stake = [&](const Group& group) { return seconds_at_stake(group, choice, budget); };
    const auto most = std::ranges::max_element(groups_, {}, stake);
    if (stake(*most) < kLeastStake * total_seconds) return;
    const Group group = std::move(*most);
    groups_.erase(most);
    const auto middle = group.layers.begin() + std::ssize(group.layers) / 2;
    Group first = measure_group(group.precision, {group.layers.begin(), middle}, budget);
    Group second = measure_group(group.precision, {middle, group.layers.end()}, budget);
    first.stands_out = first.squared_error > kStandingOut * second.squared_error;
    second.stands_out = second.squared_error > kStandingOut * first.squared_error;
    groups_.insert(groups_.end(), {first, second});
  }
}

Estimates::Choice Estimates::choose(double budget, const LayerPrecisions* narrowest) const {
  struct Step {
    double cost;  ///< Squared error for each second saved.
    size_t layer;
    Precision precision;
    double added_error;
    double seconds_saved;
    bool operator<(const Step& other) const { return cost > other.cost; }
  };
  Choice choice;
  std::priority_queue<Step> steps;
  std::vector<Precision> chosen(layers_.size(), Precision::Float32);
  const auto fits = [&](const Step& step) { return choice.squared_error + step.added_error <= budget; };
  const auto offer_cheapest_step = [&](size_t index) {
    const TimedLayer& layer = layers_[index];
    std::optional<Step> cheapest;
    for (const auto& [precision, squared_error] : squared_errors_[index]) {
      if (!is_faster(layer, precision, chosen[index])) continue;
      if (narrowest != nullptr && !is_as_wide(precision, narrowest->of(layer.label))) continue;
      const double added = squared_error - squared_errors_[index].at(chosen[index]);
      const double saved = layer.seconds.at(chosen[index]) - layer.seconds.at(precision);
      const Step step{added / saved, index, precision, added, saved};
      if (fits(step) && step.cost <= most_cost_ && (!cheapest || step.cost < cheapest->cost)) cheapest = step;
    }
    if (cheapest) steps.push(*cheapest);
  };

  for (size_t index = 0; index < layers_.size(); ++index) offer_cheapest_step(index);
  while (!steps.empty()) {
    const Step step = steps.top();
    steps.pop();
    if (fits(step)) {
      choice.layers[layers_[step.layer].label] = chosen[step.layer] = step.precision;
      choice.squared_error += step.added_error;
      choice.seconds_saved += step.seconds_saved;
    }
    offer_cheapest_step(step.layer);
  }
  return choice;
}

}  // namespace fusewright
