#pragma once

#include <map>
#include <memory>
#include <span>
#include <string>

#include "fusewright/precision.h"

namespace fusewright {

/// A precision for each layer, by its `Node::label()`.
using PrecisionByLayer = std::map<std::string, Precision, std::less<>>;

/// Sees what each layer multiplies by its float32 weights, whenever it runs and on any thread.
class InputObserver {
 public:
  virtual ~InputObserver() = default;
  virtual void observe(const std::string& layer, std::span<const float> rows, int64_t channels) = 0;
};

/// The precisions asked of an engine. A layer that it cannot lower, or a precision that it lacks, gives float32.
struct LayerPrecisions {
  PrecisionByLayer by_layer;
  Precision rest = Precision::Float32;
  std::shared_ptr<const StatisticsByLayer> statistics;  ///< May be null, as may the observer.
  std::shared_ptr<InputObserver> observer;
  bool keeps_derivation =
      false;  ///< Like the observer, it watches the lowering: plans then say what each kernel holds.

  Precision of(std::string_view layer) const {
    const auto found = by_layer.find(layer);
    return found == by_layer.end() ? rest : found->second;
  }
  /// Null if there are none.
  const InputStatistics* statistics_of(std::string_view layer) const {
    if (!statistics) return nullptr;
    const auto found = statistics->find(layer);
    return found == statistics->end() ? nullptr : &found->second;
  }
};

}  // namespace fusewright
