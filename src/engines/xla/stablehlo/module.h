#pragma once

#include <string>
#include <vector>

#include "engines/layer_precisions.h"
#include "primitives/array.h"
#include "primitives/program.h"

namespace fusewright::xla {

/// An input or output of the program.
struct Port {
  size_t index;
  DType type;
  Shape shape;
};

/// A constant in the form that a module takes it.
struct Weight {
  Constant source;
  prim::Array elements;  ///< A view of the source.
  DType type;
};

/// A program as StableHLO, and how to call it. Its parameters are the inputs, weights and sizes, in any order, and then
/// the donated outputs. Its results are the outputs that have elements and then, if there are checks, their witnesses.
struct Module {
  struct Input {
    size_t parameter;
    Port port;
  };
  struct IndexCheck {
    std::string origin;
    int64_t size;
  };
  struct Layer {
    Precision precision = Precision::Float32;
    double operations = 0;
  };

  std::string text;
  std::vector<Input> inputs;
  std::vector<std::pair<size_t, Weight>> weights;  ///< With their parameters.
  std::vector<std::pair<size_t, Dim>> sizes;       ///< Likewise; each is an int64 scalar.
  std::vector<Port> outputs;
  std::vector<Port> donated;
  std::vector<IndexCheck> checks;
  std::map<std::string, Layer> layers;
  double operations = 0;  ///< In all contractions.

  size_t parameter_count() const { return inputs.size() + weights.size() + sizes.size(); }
  size_t result_count() const { return outputs.size() + (checks.empty() ? 0 : 1); }
};

/// The precisions below float32 that a module for this device can have.
std::vector<Precision> lower_precisions(Device device);

/// The program's shapes and paddings must be static.
Module translate(const prim::Program& program, const LayerPrecisions& precisions, Device device);

}  // namespace fusewright::xla
