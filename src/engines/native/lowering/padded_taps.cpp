#include "engines/native/lowering/padded_taps.h"

#include "engines/native/lowering/contraction_views.h"
#include "engines/native/lowering/term.h"
#include "sizes/size_context.h"

namespace fusewright::native {
namespace {

constexpr int64_t kMostTaps = 3;
/// The depth of each part that pays for adding the parts up.
constexpr int64_t kLeastChannels = 64;
/// A lesser dilation leaves little padding in any image that is worth the launches. With free sizes, a greater one is
/// taken apart whatever they are, so that only emptiness is guarded.
constexpr int64_t kLeastDilation = 6;
constexpr double kLeastPaddedShare = 0.2;

/// The positions at each end of the result at which a tap lies in the padding.
struct Margins {
  int64_t before;
  int64_t after;
};

/// One for each tap; none if the axis is better left whole.
std::vector<Margins> margins_of(const prim::Conv& conv, const Strided& x, const Strided& weights, const Dims& shape,
                                size_t axis) {
  const int64_t taps = weights.shape[axis].hint();
  const int64_t dilation = conv.dilations[axis - 2];
  const Dim padding = conv.before[axis - 2];
  const Dim growth = shape[axis] - x.shape[axis];
  if (taps == 1 || taps > kMostTaps || conv.strides[axis - 2] != 1 || !padding.is_static() || !growth.is_static())
    return {};
  std::vector<Margins> margins;
  int64_t padded = 0;
  for (int64_t shift = -padding.hint(); std::ssize(margins) < taps; shift += dilation) {
    margins.push_back({std::max<int64_t>(-shift, 0), std::max<int64_t>(shift + growth.hint(), 0)});
    padded += margins.back().before + margins.back().after;
  }
  const bool is_much = shape[axis].is_static() ? static_cast<double>(padded) >=
                                                     kLeastPaddedShare * static_cast<double>(taps * shape[axis].hint())
                                               : padded > 0 && shape.size() > 3;
  return is_much && (dilation >= kLeastDilation || shape[axis] == 1) ? margins : std::vector<Margins>();
}

}  // namespace

std::optional<Strided> sum_taps_apart(StageBuilder& builder, const prim::Conv& conv, const Strided& x,
                                      const Strided& weights, const Dims& shape, const ConvPart& lower_part) {
  if (weights.shape[1].hint() < kLeastChannels) return std::nullopt;
  for (size_t axis = 2; axis < shape.size(); ++axis) {
    prim::Conv unpadded = conv;
    unpadded.before[axis - 2] = unpadded.after[axis - 2] = 0;
    std::optional<Strided> total;
    for (int64_t tap = -1; const Margins& margins : margins_of(conv, x, weights, shape, axis)) {
      ++tap;
      Dims inside = shape;
      inside[axis] = shape[axis] - margins.before - margins.after;
      if (guard_less(inside[axis], 1)) continue;
      const Dim start = margins.before + tap * conv.dilations[axis - 2] - conv.before[axis - 2];
      Strided part =
          lower_part(unpadded, part_of(x, axis, start, inside[axis]), part_of(weights, axis, tap, 1), inside);
      if (inside != shape) {
        Dims before(shape.size());
        Dims after(shape.size());
        before[axis] = margins.before;
        after[axis] = margins.after;
        part = builder.padded(part, before, after, Term(builder, x).like(0).value(), channels_last(shape.size()));
      }
      total = total ? builder.map(prim::ScalarOp::Add, part.type, std::array{*total, part}) : part;
    }
    if (total) return total;
  }
  return std::nullopt;
}

}  // namespace fusewright::native
