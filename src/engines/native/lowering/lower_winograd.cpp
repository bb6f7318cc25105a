#include "engines/native/lowering/lower_winograd.h"

#include "engines/native/lowering/contraction_stages.h"
#include "engines/native/lowering/contraction_views.h"
#include "engines/native/lowering/cpu_backend.h"
#include "engines/native/lowering/images.h"
#include "engines/native/lowering/term.h"

namespace fusewright::native {
namespace {

/// With fewer channels than these, the transforms cost more than they save.
constexpr int64_t kLeastChannels = 16;
constexpr int64_t kLeastResults = 9;
/// F(4,3) does the least arithmetic but has the most weights, which few pixels do not pay for fetching. These are
/// where fetching and arithmetic balance on a machine that does about eight operations for each byte from memory.
constexpr int64_t kPixelsForLargeTiles = 128;
constexpr int64_t kPixelsForSmallTiles = 16;
/// Weights that vary are also transformed and written on each run, which all of a batch's pixels must pay for.
constexpr int64_t kBatchPixelsForLargeTiles = 512;
constexpr int64_t kBatchPixelsForSmallTiles = 128;

bool is_3x3(const Dims& shape) { return shape.end()[-2] == 3 && shape.back() == 3; }

class WinogradLowering {
 public:
  WinogradLowering(StageBuilder& builder, const prim::Conv& conv, const Dims& shape)
      : builder_(builder), code_(cpu_of(builder).code), padding_(conv.before), shape_(shape) {}

  std::optional<Strided> filter(const Strided& x, const Strided& weights) {
    const int64_t channels = weights.shape[1].hint();
    const bool is_constant = builder_.static_constant(weights) != nullptr;
    const int m = is_constant ? tile_for_constants(channels) : tile_for_batch(shape_);
    if (m == 0) return std::nullopt;
    const Winograd spec{m, windows_on(builder_, x, padding_, shape_), results()};
    const Strided transformed = transform_input(spec);
    const size_t input = last_stage();
    RightOperand b{weights,
                   {weights.access({}), weights.access({1, 2, 3}).layout, {results(), weights.strides[0]}},
                   m,
                   dense_layout(channels)};
    if (!is_constant) b.filters = as_filters(weights, 3, m);
    Strided result = multiply(spec, transformed.access({0}), channels, dense_layout(channels), std::move(b));
    builder_.graph.winograd.push_back({m, input, last_stage() - 1, last_stage()});
    return result;
  }

  /// For volumes with constant weights. Each frame is transformed once, and the taps along the frames add to the depth.
  std::optional<Strided> filter_frames(const prim::Conv& conv, const Strided& x, const Strided& weights) {
    const int64_t channels = weights.shape[1].hint();
    const int m = tile_for_constants(channels);
    if (m == 0) return std::nullopt;
    const AxisOrder order = channels_last(x.rank());
    const Strided padded = builder_.padded(x, {0, 0, conv.before[0], 0, 0}, {0, 0, conv.after[0], 0, 0},
                                           Term(builder_, x).like(0).value(), order);
    const Dim frames = padded.shape[2];
    const Strided images =
        builder_.reshape(with_axes_swapped(padded, 1, 2), {x.shape[0] * frames, channels, x.shape[3], x.shape[4]});
    const Dims plane{1, results(), shape_[3], shape_[4]};
    Winograd spec{m, windows_on(builder_, images, {padding_[1], padding_[2]}, plane), results()};
    const Strided transformed = transform_input(spec);
    spec.image.images = 1;
    const Run tiles{spec.tiles(), transformed.strides[0]};
    const Dim frame = tiles.extent * tiles.stride;
    spec.image.images = shape_[0] * shape_[2];

    const Layout rows = coalesce({{shape_[0], frames * frame}, {shape_[2], frame * conv.strides[0]}, tiles});
    const Dim taps = weights.shape[2];
    return multiply(spec, {transformed.buffer, 0, rows}, channels,
                    coalesce({{taps, frame * conv.dilations[0]}, {channels, 1}}),
                    {weights,
                     {weights.access({}), weights.access({2, 1, 3, 4}).layout, {results(), weights.strides[0]}},
                     m,
                     coalesce({{taps, 0}, {channels, 1}})});
  }

  /// Here x's images are the layer's channels and its channels the layer's images, and likewise for the weights, which
  /// are the gradient of the layer's result. The sum over all their tiles is the depth of the products.
  std::optional<Strided> correlate(const Strided& x, const Strided& gradient) {
    const int m = tile_for_batch(with_axes_swapped(gradient, 0, 1).shape);
    if (m == 0) return std::nullopt;
    const Winograd layer{m, windows_on(builder_, with_axes_swapped(x, 0, 1), padding_, gradient.shape), results()};
    Strided by_channel = with_axes_swapped(part_of(transform_input(layer), 1, 0, layer.image.channels), 0, 1);
    const ImageWindows<Dim>::Axis taps{.positions = 3};
    const Winograd spec{3, {.images = shape_[0], .vertical = taps, .horizontal = taps}, results(), m};
    return multiply(spec, by_channel.access({0}), layer.image.channels, by_channel.access({1}).layout,
                    {.source = gradient, .filters = as_filters(gradient, m, 3)});
  }

 private:
  int64_t results() const { return shape_[1].hint(); }
  size_t last_stage() const { return builder_.graph.stages.size() - 1; }
  bool is_allowed() const { return builder_.compilation.trace.allow_rewrite("winograd", builder_.origin_label()); }

  /// The m of F(m,3); zero for none.
  int tile_for_constants(int64_t channels) const {
    // Those of one image: every batch size then shares the weights, and has the error that a plan was checked for.
    const Dim pixels = product({shape_.begin() + 2, shape_.end()});
    if ((pixels.is_static() && pixels.hint() < kPixelsForSmallTiles) || !is_allowed()) return 0;
    // Weights this small stay in cache either way, and asking would only add a size class.
    constexpr int64_t kCachedChannelPairs = int64_t{64} * 64;
    const bool cached = !pixels.is_static() && channels * results() <= kCachedChannelPairs;
    return !cached && guard_less(pixels, kPixelsForLargeTiles) ? 2 : 4;
  }

  int tile_for_batch(const Dims& images) const {
    const Dim pixels = images[0] * images[2] * images[3];
    if (guard_less(images[2], 2) || guard_less(images[3], 2) || guard_less(pixels, kBatchPixelsForSmallTiles) ||
        !is_allowed()) {
      return 0;
    }
    return guard_less(pixels, kBatchPixelsForLargeTiles) || guard_less(images[2] * images[3], 7 * 7) ? 2 : 4;
  }

  /// Weights, cut into filters of `taps` x `taps` that each give m x m results.
  Winograd as_filters(const Strided& weights, int taps, int m) {
    return {taps, windows_on(builder_, with_axes_swapped(weights, 0, 1), {0, 0}, weights.shape), results(), m};
  }

  Strided tile_rows(const Winograd& spec, int64_t width) {
    const Strided whole = builder_.temporary(DType::Float32, {spec.tiles(), spec.tile_pitch(width)}, {0, 1});
    return part_of(whole, 1, 0, spec.positions() * width);
  }

  Strided transform_input(const Winograd& spec) {
    Strided transformed = tile_rows(spec, spec.image.channels);
    builder_.add(make_winograd_input_kernel(spec, transformed.buffer, code_));
    return transformed;
  }

  /// The products for each position, and their transform into the result.
  Strided multiply(const Winograd& spec, Access rows, int64_t position_stride, Layout depth, RightOperand b) {
    const Strided products = tile_rows(spec, results());
    Contraction contraction{"products",       std::move(rows), spec.tiles(), {spec.positions(), position_stride},
                            std::move(depth), results()};
    contraction.turns_a = contraction.depth.size() == 1 && contraction.depth[0].stride != 1;
    add_contraction(builder_, contraction, std::move(b), products, {0, 1});
    const AxisOrder order = channels_last(shape_.size());
    Strided result = builder_.temporary(DType::Float32, shape_, order);
    builder_.add_tiles(result, order, results(), {products.buffer},
                       [spec, from = products.buffer, &code = code_](const LoopNest& epilogue,
                                                                     std::span<const runtime::Buffer> buffers) {
                         return make_winograd_output_kernel(spec, from, epilogue, buffers, code);
                       });
    return result;
  }

  StageBuilder& builder_;
  CodeLibrary& code_;
  const Dims& padding_;
  const Dims& shape_;
};

}  // namespace

std::optional<Strided> lower_winograd(StageBuilder& builder, const prim::Conv& conv, const Strided& x,
                                      const Strided& weights, const Dims& shape) {
  const auto ends_in_ones = [](const Shape& steps) {
    return steps.size() > 1 && steps.end()[-2] == 1 && steps.back() == 1;
  };
  const auto is_many = [](Dim channels, int64_t least = kLeastChannels) {
    return channels.is_static() && channels.hint() >= least;
  };
  if (conv.groups != 1 || !ends_in_ones(conv.strides) || !ends_in_ones(conv.dilations) ||
      !is_many(shape[1], kLeastResults))
    return std::nullopt;
  if (shape.size() > 4) {
    const bool suits = shape.size() == 5 && is_3x3(weights.shape) && is_many(x.shape[1]) &&
                       builder.static_constant(weights) != nullptr;
    return suits ? WinogradLowering(builder, conv, shape).filter_frames(conv, x, weights) : std::nullopt;
  }
  if (is_3x3(weights.shape) && is_many(x.shape[1])) return WinogradLowering(builder, conv, shape).filter(x, weights);
  if (is_3x3(shape) && is_many(x.shape[0]) && builder.static_constant(weights) == nullptr)
    return WinogradLowering(builder, conv, shape).correlate(x, weights);
  return std::nullopt;
}

}  // namespace fusewright::native
