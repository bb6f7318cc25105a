#pragma once

#include <map>
#include <string>

#include "fusewright/precision.h"

namespace fusewright {

/// A precision for each layer, by its `Node::label()`.
using PrecisionByLayer = std::map<std::string, Precision, std::less<>>;

/// The precisions asked of an engine. A layer that it cannot lower, or a precision that it lacks, gives float32.
struct LayerPrecisions {
  PrecisionByLayer by_layer;
  Precision rest = Precision::Float32;

  Precision of(std::string_view layer) const {
    const auto found = by_layer.find(layer);
    return found == by_layer.end() ? rest : found->second;
  }
};

}  // namespace fusewright
