#include "engines/native/lowering/lower_contractions.h"

#include <algorithm>
#include <cstring>

#include "engines/native/kernels/depthwise.h"
#include "engines/native/kernels/winograd.h"
#include "engines/native/lowering/contraction_stages.h"

namespace fusewright::native {
namespace {

using runtime::Buffer;

/// With fewer channels than this, an image is convolved in whatever layout it has.
constexpr int64_t kChannelsWorthMoving = 8;
/// With fewer channels than this, Winograd's transforms cost more than they save.
constexpr int64_t kWinogradChannels = 16;
/// F(4,3) does the least arithmetic but has the most weights, which few pixels do not pay for fetching. These are
/// where fetching and arithmetic balance on a machine that does about eight operations for each byte from memory.
constexpr int64_t kPixelsForLargeTiles = 128;
constexpr int64_t kPixelsForSmallTiles = 16;

Strided with_axis(Strided x, size_t axis, Dim extent, Dim stride) {
  x.shape.insert(x.shape.begin() + static_cast<int>(axis), extent);
  x.strides.insert(x.strides.begin() + static_cast<int>(axis), stride);
  return x;
}

/// A product of broadcasts summed in an ordinary loop: for other types, and where a tile would be mostly empty or
/// packing would cost as much as the product.
Strided matmul_by_loop(StageBuilder& builder, const Strided& a, const Strided& b) {
  const int m = static_cast<int>(a.rank()) - 2;
  const std::array factors{with_axis(a, m + 2, b.shape.back(), 0), with_axis(b, m, a.shape[m], 0)};
  AxisOrder order = row_major(m + 3);
  if (b.shape.back() != 1 && b.strides[m] == 1 && b.strides.back() != 1) std::swap(order[m + 1], order[m + 2]);
  Strided result = builder.reduce(prim::ScalarOp::Add, factors, std::array{m + 1}, order);
  result.shape.erase(result.shape.begin() + m + 1);
  result.strides.erase(result.strides.begin() + m + 1);
  return result;
}

/// Lowers one convolution. Its axes are (image, channel, spatial..), and its result is channels last.
class ConvLowering {
 public:
  ConvLowering(StageBuilder& builder, const prim::Conv& conv, Strided x, Strided weights, Dims shape)
      : builder_(builder), conv_(conv), x_(std::move(x)), weights_(std::move(weights)), shape_(std::move(shape)) {
    channels_last_ = row_major(x_.rank());
    std::rotate(channels_last_.begin() + 1, channels_last_.begin() + 2, channels_last_.end());
  }

  Strided lower() {
    if (x_.type != DType::Float32) return by_loop();
    if (conv_.groups > 1 && group_channels() == 1 && spatial_rank() <= 2 &&
        weights_.shape.back().hint() <= Depthwise::kMaxWidth) {
      return depthwise();
    }
    const int m = winograd_tile();
    return m > 0 ? winograd(m) : direct();
  }

 private:
  int spatial_rank() const { return static_cast<int>(x_.rank()) - 2; }
  int64_t group_channels() const { return weights_.shape[1].hint(); }
  int64_t results() const { return weights_.shape[0].hint(); }
  const Target& target() const { return builder_.compilation.code.target(); }

  /// The input as (image, group, position.., channel, tap..) and the weights as (group, result, channel, tap..).
  std::pair<Strided, Strided> windows_and_filters() {
    const bool keep_layout =
        x_.strides[1] == 1 || (x_.strides.back() == 1 && x_.shape[1].hint() < kChannelsWorthMoving);
    const AxisOrder order = keep_layout && !x_.is_broadcast() ? x_.order() : channels_last_;
    Dims before{0, 0};
    Dims after{0, 0};
    before.insert(before.end(), conv_.before.begin(), conv_.before.end());
    after.insert(after.end(), conv_.after.begin(), conv_.after.end());
    Strided x = x_;
    if (before != Dims(x.rank()) || after != Dims(x.rank())) {
      const Tensor zero(x.type, {});
      std::memset(zero.data(), 0, zero.bytes());
      x = builder_.padded(x, before, after, builder_.literal({zero}, {}), order);
    } else if (!keep_layout) {
      x = builder_.dense(x, order);
    }

    Strided windows{
        x.buffer, x.type, x.offset, {x.shape[0], conv_.groups}, {x.strides[0], x.strides[1] * group_channels()}};
    for (int axis = 0; axis < spatial_rank(); ++axis) {
      windows = with_axis(windows, windows.rank(), shape_[axis + 2], x.strides[axis + 2] * conv_.strides[axis]);
    }
    windows = with_axis(windows, windows.rank(), group_channels(), x.strides[1]);
    for (int axis = 0; axis < spatial_rank(); ++axis) {
      windows =
          with_axis(windows, windows.rank(), weights_.shape[axis + 2], x.strides[axis + 2] * conv_.dilations[axis]);
    }
    const int64_t per_group = results() / conv_.groups;
    return {windows, with_axis(part_of(weights_, 0, 0, per_group), 0, conv_.groups, weights_.strides[0] * per_group)};
  }

  Strided by_loop() {
    auto [windows, filters] = windows_and_filters();
    windows = with_axis(windows, 2, filters.shape[1], 0);
    filters = with_axis(filters, 0, shape_[0], 0);
    for (int axis = 0; axis < spatial_rank(); ++axis) filters = with_axis(filters, 3 + axis, shape_[axis + 2], 0);
    const AxisOrder order = row_major(windows.rank());
    const auto depth = std::span(order).subspan(3 + spatial_rank());
    return builder_.reshape(builder_.reduce(prim::ScalarOp::Add, std::array{windows, filters}, depth, order), shape_);
  }

  Strided direct() {
    const auto [windows, filters] = windows_and_filters();
    AxisOrder row_axes{0};
    for (int axis = 0; axis < spatial_rank(); ++axis) row_axes.push_back(axis + 2);
    // The depth follows the input's memory, so that its runs are as long as they can be.
    AxisOrder depth_axes = windows.order();
    std::erase_if(depth_axes, [&](int axis) { return axis < 2 + spatial_rank(); });
    AxisOrder filter_axes = depth_axes;
    for (int& axis : filter_axes) axis -= spatial_rank();

    const Dim columns = filters.shape[1];
    const Access rows = windows.access(row_axes);
    Strided result = builder_.temporary(DType::Float32, shape_, channels_last_);
    add_contraction(builder_,
                    {"conv",
                     rows,
                     count_of(rows.layout),
                     {conv_.groups, windows.strides[1]},
                     windows.access(depth_axes).layout,
                     columns},
                    {filters, {filters.access({0}), filters.access(filter_axes).layout, {columns, filters.strides[1]}}},
                    result, channels_last_);
    return result;
  }

  /// x as one or two-dimensional images with their channels side by side.
  ImageWindows<Dim> image_of(Strided x) {
    if (x.strides[1] != 1 || !x.strides.back().is_static()) x = builder_.dense(x, channels_last_);
    const auto axis = [&](int index) {
      if (index < 0) return ImageWindows<Dim>::Axis{1, 0, 0, 1};
      return ImageWindows<Dim>::Axis{x.shape[index + 2], x.moves(index + 2) ? x.strides[index + 2] : 0,
                                     conv_.before[index], shape_[index + 2]};
    };
    return {x.buffer,         x.offset, x.shape[0], x.strides[0], axis(spatial_rank() - 2), axis(spatial_rank() - 1),
            x.shape[1].hint()};
  }

  Strided depthwise() {
    // Several results for each channel are as many copies of the channel.
    Dims repeated = x_.shape;
    repeated[1] = results();
    const ImageWindows<Dim> image = image_of(builder_.reshape(with_axis(x_, 2, results() / conv_.groups, 0), repeated));
    const auto taps = [&](int index) {
      if (index < 0) return Depthwise::Taps{1, 1, 1};
      return Depthwise::Taps{weights_.shape[index + 2].hint(), conv_.strides[index], conv_.dilations[index]};
    };
    AxisOrder window = row_major(weights_.rank());
    window.erase(window.begin());
    const BufferId packed = pack(
        builder_,
        {weights_,
         {weights_.access({}), weights_.access(window).layout, {results(), weights_.strides[0]}, {target().lanes, 1}}});
    const Depthwise spec{image, taps(spatial_rank() - 2), taps(spatial_rank() - 1), packed};
    Strided result = builder_.temporary(DType::Float32, shape_, channels_last_);
    builder_.add_tiles(
        result, channels_last_, results(), {image.buffer, packed},
        [spec, &code = builder_.compilation.code](const LoopNest& epilogue, std::span<const Buffer> buffers) {
          return make_depthwise_kernel(spec, epilogue, buffers, code);
        });
    return result;
  }

  /// The m of F(m,3); zero for no Winograd.
  int winograd_tile() {
    const std::vector<int64_t> ones{1, 1};
    if (conv_.groups != 1 || conv_.strides != ones || conv_.dilations != ones || weights_.shape[2] != 3 ||
        weights_.shape[3] != 3 || std::min(group_channels(), results()) < kWinogradChannels ||
        builder_.static_constant(weights_) == nullptr) {
      return 0;
    }
    // Those of one image: every batch size then shares the weights, and has the error that a plan was checked for.
    const Dim pixels = shape_[2] * shape_[3];
    if (pixels.is_static() && pixels.hint() < kPixelsForSmallTiles) return 0;
    if (!builder_.compilation.trace.allow_rewrite("winograd", builder_.origin_label())) return 0;
    // Weights this small stay in cache either way, and asking would only add a size class.
    constexpr int64_t kCachedChannelPairs = int64_t{64} * 64;
    const bool cached = !pixels.is_static() && group_channels() * results() <= kCachedChannelPairs;
    return !cached && guard_less(pixels, kPixelsForLargeTiles) ? 2 : 4;
  }

  Strided winograd(int m) {
    const Winograd spec{m, image_of(x_), results()};
    const int64_t channels = group_channels();
    const auto tile_rows = [&](int64_t width) {
      const Strided whole = builder_.temporary(DType::Float32, {spec.tiles(), spec.tile_pitch(width)}, {0, 1});
      return part_of(whole, 1, 0, spec.positions() * width);
    };
    const Strided transformed = tile_rows(channels);
    const Strided products = tile_rows(results());
    CodeLibrary& code = builder_.compilation.code;
    builder_.add(make_winograd_input_kernel(spec, transformed.buffer, code));
    add_contraction(
        builder_,
        {"products",
         transformed.access({0}),
         spec.tiles(),
         {spec.positions(), channels},
         dense_layout(channels),
         results()},
        {weights_, {weights_.access({}), weights_.access({1, 2, 3}).layout, {results(), weights_.strides[0]}}, m},
        products, {0, 1});
    Strided result = builder_.temporary(DType::Float32, shape_, channels_last_);
    builder_.add_tiles(
        result, channels_last_, results(), {products.buffer},
        [spec, from = products.buffer, &code](const LoopNest& epilogue, std::span<const Buffer> buffers) {
          return make_winograd_output_kernel(spec, from, epilogue, buffers, code);
        });
    return result;
  }

  StageBuilder& builder_;
  const prim::Conv& conv_;
  Strided x_;
  Strided weights_;
  Dims shape_;
  AxisOrder channels_last_;
};

}  // namespace

Strided lower_matmul(StageBuilder& builder, Strided a, Strided b) {
  const int m = static_cast<int>(a.rank()) - 2;
  // A batch axis along which B stays the same only adds rows.
  AxisOrder order = row_major(m + 1);
  const auto row_axes = std::ranges::stable_partition(order, [&](int axis) { return axis < m && b.moves(axis); });
  const AxisOrder batch_axes(order.begin(), row_axes.begin());
  const Dim rows_per_batch = count_of(a.access({row_axes.begin(), row_axes.end()}).layout);
  const Dim columns = b.shape.back();
  if (a.type != DType::Float32 || columns == 1 || (rows_per_batch == 1 && builder.static_constant(b) == nullptr)) {
    return matmul_by_loop(builder, a, b);
  }

  if (a.shape.back() != 1 && a.strides.back() != 1) a = builder.dense(a, row_major(a.rank()));
  const Contraction contraction{"matmul", a.access(order), rows_per_batch, {1, 0}, a.access({m + 1}).layout, columns};
  Dims shape = a.shape;
  shape.back() = columns;
  order.push_back(m + 1);
  Strided result = builder.temporary(DType::Float32, shape, order);
  add_contraction(builder, contraction, {b, {b.access(batch_axes), b.access({m}).layout, {columns, b.strides.back()}}},
                  result, order);
  return result;
}

Strided lower_conv(StageBuilder& builder, const prim::Conv& conv, Strided x, Strided weights, const Dims& shape) {
  x.shape[1] = pin(x.shape[1]);
  return ConvLowering(builder, conv, std::move(x), std::move(weights), shape).lower();
}

}  // namespace fusewright::native
