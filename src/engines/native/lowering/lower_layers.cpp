#include "engines/native/lowering/lower_layers.h"

#include <algorithm>

#include "engines/native/kernels/observation.h"
#include "engines/native/kernels/products.h"
#include "engines/native/lowering/coded_contractions.h"
#include "engines/native/lowering/cpu_backend.h"
#include "engines/native/lowering/grouped_operand.h"
#include "engines/native/lowering/int16_matmul.h"
#include "engines/native/lowering/lower_contractions.h"
#include "engines/native/lowering/term.h"

namespace fusewright::native {
namespace {

/// A matrix's transpose, as a stack of this shape's rank that repeats it.
Strided as_right_operand(const Strided& filters, const Dims& shape) {
  Strided matrix{filters.buffer, filters.type, filters.offset, shape, Dims(shape.size())};
  matrix.strides.back() = filters.strides[0];
  matrix.strides[shape.size() - 2] = filters.moves(1) ? filters.strides[1] : 0;
  return matrix;
}

}  // namespace

Strided LayerLowering::matmul(const LayerOperand& a, const LayerOperand& b) {
  if (a.coded != nullptr && b.coded != nullptr) {
    if (const std::optional<Strided> result = lower_coded_matmul(builder_, *a.coded, *b.coded)) return *result;
  }
  if (b.coded != nullptr && can_group(builder_, *b.coded)) return lower_grouped_matmul(builder_, a.values(), *b.coded);
  const Strided right = b.values();
  observe(a.values(), static_cast<int>(right.rank()) - 1, right);
  if (right.type == DType::Float32 && is_tiled(builder_, a.values(), right)) {
    const bool has_weights = builder_.static_constant(right) != nullptr;
    if (const std::optional<Strided> result = has_weights ? static_matmul(a, right) : varying_matmul(a, right))
      return *result;
  }
  return lower_matmul(builder_, a.values(), right);
}

Strided LayerLowering::conv(const prim::Conv& conv, const LayerOperand& x, const LayerOperand& weights,
                            const Dims& shape) {
  if (x.coded != nullptr && weights.coded != nullptr) {
    if (const std::optional<Strided> result = lower_coded_conv(builder_, conv, *x.coded, *weights.coded, shape))
      return *result;
  }
  const Strided filters = weights.values();
  observe(x.values(), 1, filters);
  if (const InputStatistics* const statistics = is_tiled(conv, filters) ? calibration(filters) : nullptr) {
    if (auto rounded = quantizer_.weights(filters, conv.groups, statistics->mean)) {
      if (rounded->lost) rounded->lost = with_axes_swapped(*rounded->lost, 0, 1);
      const std::optional<Strided> sums =
          lower_coded_conv(builder_, conv, quantized(x, *statistics), rounded->coded, shape);
      if (const std::optional<Strided> result = finish_static(sums, rounded->lost)) return *result;
    }
  }
  return lower_conv(builder_, conv, x.values(), filters, shape);
}

void LayerLowering::observe(const Strided& x, int channel_axis, const Strided& weights) {
  const std::shared_ptr<InputObserver>& observer = builder_.compilation.precisions.observer;
  if (!observer || weights.type != DType::Float32 || builder_.static_constant(weights) == nullptr) return;
  AxisOrder order = row_major(x.rank());
  std::rotate(order.begin() + channel_axis, order.begin() + channel_axis + 1, order.end());
  builder_.add(make_observation_kernel(observer, builder_.origin_label(), builder_.dense(x, order).access(order),
                                       pin(x.shape[channel_axis]), builder_.temporary(DType::Bool, {}, {}).buffer));
}

const InputStatistics* LayerLowering::calibration(const Strided& weights) const {
  const Compilation& compilation = builder_.compilation;
  const std::string layer = builder_.origin_label();
  const InputStatistics* const statistics = compilation.precisions.statistics_of(layer);
  const bool is_static = compilation.precisions.of(layer) == Precision::Int8Static &&
                         has_precision(cpu_of(builder_).code.target(), Precision::Int8Static) &&
                         statistics != nullptr && statistics->low < statistics->high &&
                         weights.type == DType::Float32 && builder_.static_constant(weights) != nullptr;
  return is_static ? statistics : nullptr;
}

std::optional<Strided> LayerLowering::static_matmul(const LayerOperand& a, const Strided& b) {
  const size_t depth = b.rank() - 2;
  const InputStatistics* const statistics = calibration(b);
  if (statistics == nullptr || b.moving_axes() != 2 || !b.moves(depth) || !b.moves(depth + 1)) return std::nullopt;
  const Strided filters{
      b.buffer, b.type, b.offset, {b.shape.back(), b.shape[depth]}, {b.strides.back(), b.strides[depth]}};
  auto rounded = quantizer_.weights(filters, 1, statistics->mean);
  if (!rounded) return std::nullopt;
  const auto& [codes, zero_points, scales, form] = rounded->coded;
  const Coded weights{as_right_operand(codes, b.shape), as_right_operand(zero_points, b.shape),
                      as_right_operand(*scales, b.shape)};
  if (rounded->lost) rounded->lost = as_right_operand(*rounded->lost, b.shape);
  return finish_static(lower_coded_matmul(builder_, quantized(a, *statistics), weights), rounded->lost);
}

Coded LayerLowering::quantized(const LayerOperand& x, const InputStatistics& statistics) {
  // A symmetric range would leave half the codes unused.
  return quantizer_.input(x.values(), x.is_non_negative && statistics.high > 0 ? 0 : statistics.low, statistics.high);
}

std::optional<Strided> LayerLowering::finish_static(const std::optional<Strided>& sums,
                                                    const std::optional<Strided>& lost) {
  if (!sums) return std::nullopt;
  builder_.graph.layers[builder_.origin_label()] = Precision::Int8Static;
  return lost ? (Term(builder_, *sums) + Term(builder_, *lost)).value() : sums;
}

std::optional<Strided> LayerLowering::varying_matmul(const LayerOperand& a, const Strided& b) {
  const Compilation& compilation = builder_.compilation;
  if (builder_.static_constant(a.values()) != nullptr ||
      !has_precision(cpu_of(builder_).code.target(), Precision::Int16) ||
      !suits_int16(a.values(), b, a.is_non_negative)) {
    return std::nullopt;
  }
  const std::string layer = builder_.origin_label();
  const Precision asked = compilation.precisions.of(layer);
  const bool lowers = is_integer_precision(asked);
  // In a node that also has weights, their precision is the one reported.
  builder_.graph.layers.try_emplace(layer, lowers ? Precision::Int16 : Precision::Float32);
  return lowers ? std::optional(lower_int16_matmul(builder_, a.values(), b, a.is_non_negative)) : std::nullopt;
}

}  // namespace fusewright::native
