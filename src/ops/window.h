#pragma once

#include "ops/call.h"

/// The geometry that convolution and pooling share.
namespace fusewright::ops {

/// How a window slides along one spatial axis.
struct WindowAxis {
  int axis;  ///< Of the data, which has batch and channels first.
  int64_t size;
  int64_t stride;
  int64_t dilation;
  Dim before;
  Dim after;

  /// The distance that one window covers.
  int64_t span() const { return (size - 1) * dilation + 1; }
  /// How many windows there are over an input of that size. Throws `Error` if there are none.
  Dim count(Dim input, bool ceil_mode) const;
  /// As int64 [windows, size], where each element of each window lies in the padded input.
  Value padded_positions(prim::Builder& builder, Dim windows) const;
  /// Splits the axis `at`, which runs over the window, into [taps, stride]: for each phase of the input, the taps that
  /// meet it. Dilation is written out as zeros, unless there is only one phase.
  Value split_phases(Value x, int at) const;
  /// The windows from one tap of a phase to the next.
  int64_t phase_dilation() const { return stride == 1 ? dilation : 1; }
};

enum class AutoPad : uint8_t { None, SameUpper, SameLower };

struct Window {
  std::vector<WindowAxis> axes;
  AutoPad auto_pad;

  /// Works out the padding that `auto_pad` stands for, over an input of that shape.
  void settle_padding(const Dims& input);
};

/// Reads and checks the attributes "strides", "dilations", "pads" and "auto_pad".
Window read_window(Call& call, const Shape& kernel, int spatial);
/// The same with the kernel's sizes taken from the weights.
Window read_convolution_window(Call& call, Value x, Value weights);
/// The convolution that the node's attributes describe, without a bias.
Value convolve(Call& call, Value x, Value weights);

}  // namespace fusewright::ops
