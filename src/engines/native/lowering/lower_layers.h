#pragma once

#include "engines/native/lowering/backend.h"
#include "engines/native/lowering/static_int8.h"

namespace fusewright::native {

/// Gives each contraction its arithmetic: that of the model's own codes, or else the precision asked for its layer.
class LayerLowering {
 public:
  explicit LayerLowering(StageBuilder& builder) : builder_(builder), quantizer_(builder) {}

  Strided matmul(const LayerOperand& a, const LayerOperand& b);
  Strided conv(const prim::Conv& conv, const LayerOperand& x, const LayerOperand& weights, const Dims& shape);

 private:
  /// Shows the layer's input to the observer, if there is one and the weights are float32 constants.
  void observe(const Strided& x, int channel_axis, const Strided& weights);
  /// Null unless the layer is to be in static int8, and can be.
  const InputStatistics* calibration(const Strided& weights) const;
  std::optional<Strided> static_matmul(const LayerOperand& a, const Strided& b);
  std::optional<Strided> varying_matmul(const LayerOperand& a, const Strided& b);
  Coded quantized(const LayerOperand& x, const InputStatistics& statistics);
  std::optional<Strided> finish_static(const std::optional<Strided>& sums, const std::optional<Strided>& lost);

  StageBuilder& builder_;
  StaticQuantizer quantizer_;
};

}  // namespace fusewright::native
