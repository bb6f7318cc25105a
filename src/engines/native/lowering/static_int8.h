#pragma once

#include "engines/native/lowering/coded.h"

namespace fusewright::native {

/// Quantises the operands of layers in `Precision::Int8Static`. An input's codes are made by whatever makes the input,
/// so that only they are stored if nothing else reads it.
class StaticQuantizer {
 public:
  struct Weights {
    Coded coded;
    /// What their rounding takes from each result, for an input at its mean. Absent if that is unknown.
    std::optional<Strided> lost;
  };

  explicit StaticQuantizer(StageBuilder& builder) : builder_(builder) {}

  /// Layers that give the same input and range share the codes.
  Coded input(const Strided& x, float low, float high);
  /// `filters` is a constant shaped (result, channel, tap..), in `groups` that each read their own channels. Nothing if
  /// it is not finite.
  std::optional<Weights> weights(const Strided& filters, int64_t groups, std::span<const float> input_mean);

 private:
  struct Input {
    Strided x;
    float low;
    float high;
    Coded coded;
  };

  StageBuilder& builder_;
  std::multimap<BufferId, Input> inputs_;
};

}  // namespace fusewright::native
