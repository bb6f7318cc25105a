#include "engines/native/lowering/lower_contractions.h"

#include <algorithm>

#include "engines/native/kernels/depthwise.h"
#include "engines/native/lowering/contraction_stages.h"
#include "engines/native/lowering/contraction_views.h"
#include "engines/native/lowering/cpu_backend.h"
#include "engines/native/lowering/images.h"
#include "engines/native/lowering/lower_winograd.h"
#include "engines/native/lowering/narrow_contractions.h"
#include "engines/native/lowering/padded_taps.h"
#include "engines/native/lowering/term.h"

namespace fusewright::native {
namespace {

using runtime::Buffer;

Dim rows_per_batch(const Strided& a, const Strided& b) {
  const auto [order, batches] = batches_and_rows(b);
  return count_of(a.access({order.begin() + batches, order.end()}).layout);
}

/// The sums have this type. Codes must have their depth innermost.
Strided matmul_by_tiles(StageBuilder& builder, const Strided& a, RightOperand b, DType type) {
  const int m = static_cast<int>(a.rank()) - 2;
  auto [order, batches] = batches_and_rows(b.source);
  const Dim columns = b.source.shape.back();
  Contraction contraction{"matmul", a.access(order),          rows_per_batch(a, b.source),
                          {1, 0},   a.access({m + 1}).layout, columns};
  contraction.rows_may_be_few = true;
  contraction.turns_a = a.moves(m + 1) && a.strides.back() != 1;
  b.packing = {b.source.access({order.begin(), order.begin() + batches}),
               b.source.access({m}).layout,
               {columns, b.source.strides.back()}};
  b.channels = dense_layout(a.shape.back());
  Dims shape = a.shape;
  shape.back() = columns;
  order.push_back(m + 1);
  Strided result = builder.temporary(type, shape, order);
  add_contraction(builder, contraction, std::move(b), result, order);
  return result;
}

Strided with_depth_innermost(StageBuilder& builder, const Strided& a) {
  return a.shape.back() == 1 || a.strides.back() == 1 ? a : builder.dense(a, row_major(a.rank()));
}

/// Whether the left operand is a transposed one that the kernel can turn. Constant weights want rows that can be
/// scaled.
bool reads_transposed(const StageBuilder& builder, const Strided& a, const Strided& b) {
  const size_t m = a.rank() - 2;
  return a.moves(m) && a.strides[m] == 1 && a.moves(m + 1) && builder.static_constant(b) == nullptr;
}

Strided transposed(const Strided& x) { return with_axes_swapped(x, x.rank() - 2, x.rank() - 1); }

/// Whether the transposed product would turn much less and fill more lanes, as for the gradient of a narrow layer.
bool is_better_transposed(const StageBuilder& builder, const Strided& a, const Strided& b) {
  constexpr int64_t kMostColumns = 48;
  const Dim rows = a.shape[a.rank() - 2];
  const Dim columns = b.shape.back();
  return reads_transposed(builder, a, b) && reads_transposed(builder, transposed(b), a) && !a.is_broadcast() &&
         !b.is_broadcast() && rows.is_static() && columns.is_static() && columns.hint() <= kMostColumns &&
         rows.hint() >= 2 * columns.hint() && a.shape.back().hint() >= 4 * rows.hint();
}

/// Into how many pieces to cut the depth of a product that is small beside its operands, as the gradient of weights is.
/// Each thread then reads its own part of both, once.
int64_t pieces_of_depth(const StageBuilder& builder, const Strided& a, const Strided& b) {
  constexpr int64_t kLeastLength = 1024;
  constexpr int64_t kMostPieces = 64;
  constexpr int64_t kOperandsPerSum = 16;
  constexpr int64_t kMostColumns = 512;  // Threads can share more than these out among them.
  const Dim depth = a.shape.back();
  const Dim columns = b.shape.back();
  const Dim rows = a.shape[a.rank() - 2];
  if (!depth.is_static() || !rows.is_static() || !columns.is_static() || product(a.shape) != rows * depth ||
      builder.static_constant(b) != nullptr || columns.hint() > kMostColumns) {
    return 1;
  }
  const int64_t length =
      std::max(kLeastLength, kOperandsPerSum * rows.hint() * columns.hint() / (rows.hint() + columns.hint()));
  int64_t pieces = std::clamp<int64_t>(depth.hint() / length, 1, kMostPieces);
  while (depth.hint() % pieces != 0) --pieces;
  return pieces;
}

/// x with a new first axis, which counts equal pieces of `axis`.
Strided in_pieces(const Strided& x, size_t axis, int64_t pieces) {
  const int64_t length = x.shape[axis].hint() / pieces;
  return with_axis(part_of(x, axis, 0, length), 0, pieces, x.strides[axis] * length);
}

bool asks_for_float32(const StageBuilder& builder) {
  const Precision asked = builder.compilation.precisions.of(builder.origin_label());
  return asked == Precision::Float32 || !has_precision(cpu_of(builder).code.target(), asked);
}

int64_t elements_per_word(DType type) { return kWord / static_cast<int64_t>(size_of(type)); }

/// Lowers one convolution. Its axes are (image, channel, spatial..), and its result is channels last unless it has few.
class ConvLowering {
 public:
  ConvLowering(StageBuilder& builder, const prim::Conv& conv, Strided x, Strided weights, Dims shape)
      : builder_(builder), conv_(conv), x_(std::move(x)), weights_(std::move(weights)), shape_(std::move(shape)) {
    x_.shape[1] = pin(x_.shape[1]);
  }

  Strided lower() {
    if (x_.type != DType::Float32) return conv_by_loop(builder_, views(), shape_);
    if (suits_lines()) return conv_along_lines(builder_, views_in(row_major(x_.rank())), shape_);
    if (!is_tiled(conv_, weights_) || has_groups_within_vectors()) return depthwise();
    if (group_channels() == 1 && results() == conv_.groups && results() > 1)
      return conv_along_channels(builder_, views_in(channels_last_), shape_);
    const auto lower_part = std::bind_front(lower_conv, std::ref(builder_));
    if (const auto sum = sum_taps_apart(builder_, conv_, x_, weights_, shape_, lower_part)) return *sum;
    const std::optional<Strided> by_winograd = lower_winograd(builder_, conv_, x_, weights_, shape_);
    return by_winograd ? *by_winograd : direct();
  }

  Strided lower_codes(const Strided& padding) {
    code_padding_ = padding;
    return direct();
  }

 private:
  int spatial_rank() const { return static_cast<int>(x_.rank()) - 2; }
  int64_t group_channels() const { return weights_.shape[1].hint(); }
  int64_t results() const { return weights_.shape[0].hint(); }
  const Target& target() const { return cpu_of(builder_).code.target(); }

  /// Whether so few results would leave a tile's vectors half empty, while the image's lines would fill them.
  bool suits_lines() const {
    const int64_t lanes = target().lanes;
    const bool is_narrow = 2 * results() <= lanes && (!shape_.back().is_static() || shape_.back().hint() >= lanes);
    // Moving the channels first costs what one tap does.
    const bool has_taps = product(weights_.shape).hint() >= 3 * results() * group_channels();
    const bool can_scale = conv_.groups == 1 && group_channels() * weights_.shape.back().hint() >= kRunWorthScaling;
    return is_narrow && conv_.strides.back() == 1 && (x_.strides.back() == 1 || (has_taps && conv_.groups == 1)) &&
           (!can_scale || asks_for_float32(builder_));
  }

  bool has_groups_within_vectors() const {
    constexpr int64_t kMostWidth = 7;  // Each of a group's channels unrolls the line again.
    return conv_.groups > 1 && results() == x_.shape[1].hint() && group_channels() < target().lanes &&
           target().lanes % group_channels() == 0 && spatial_rank() <= 2 && weights_.shape.back().hint() <= kMostWidth;
  }

  ConvViews views() {
    const bool keeps_layout =
        x_.strides[1] == 1 || (!code_padding_ && x_.strides.back() == 1 && x_.shape[1].hint() < kChannelsWorthMoving);
    return views_in(keeps_layout && !x_.is_broadcast() ? x_.order() : channels_last_, keeps_layout);
  }

  /// Of the image with its padding, which is copied into this order unless it `lies_well` and has none.
  ConvViews views_in(const AxisOrder& order, bool lies_well = false) {
    // The last word of a run of codes may reach beyond the last pixel.
    const int64_t beyond = code_padding_ && group_channels() % elements_per_word(x_.type) != 0 ? kWord - 1 : 0;
    const std::optional<Strided> padded = padded_image(
        builder_, conv_, x_, code_padding_ ? *code_padding_ : Term(builder_, x_).like(0).value(), order, beyond);
    return {conv_, padded ? *padded : lies_well ? x_ : builder_.dense(x_, order), weights_, shape_};
  }

  Strided direct() {
    const auto [windows, filters, row_axes, depth_axes, filter_axes] = views();
    const Dim columns = filters.shape[1];
    const Access rows = windows.access(row_axes);
    Strided channels{.shape = filters.shape, .strides = Dims(filters.rank())};
    channels.strides[0] = group_channels();
    channels.strides[2] = 1;
    AxisOrder channel_axes = filter_axes;
    channel_axes.insert(channel_axes.begin(), 0);
    Strided result = builder_.temporary(code_padding_ ? DType::Int32 : DType::Float32, shape_, channels_last_);
    add_contraction(builder_,
                    {"conv",
                     rows,
                     count_of(rows.layout),
                     {conv_.groups, windows.strides[1]},
                     windows.access(depth_axes).layout,
                     columns},
                    {filters,
                     {filters.access({0}), filters.access(filter_axes).layout, {columns, filters.strides[1]}},
                     0,
                     channels.access(channel_axes).layout},
                    result, channels_last_);
    return result;
  }

  Strided depthwise() {
    // Several results for each channel are as many copies of the channel.
    Dims repeated = x_.shape;
    repeated[1] = results();
    const ImageWindows<Dim> image =
        windows_on(builder_, builder_.reshape(with_axis(x_, 2, results() / x_.shape[1].hint(), 0), repeated),
                   conv_.before, shape_);
    const auto taps = [&](int index) {
      if (index < 0) return Depthwise::Taps{1, 1, 1};
      return Depthwise::Taps{weights_.shape[index + 2].hint(), conv_.strides[index], conv_.dilations[index]};
    };
    AxisOrder window = row_major(weights_.rank());
    window.erase(window.begin());
    std::rotate(window.begin(), window.begin() + 1, window.end() - 1);
    const BufferId packed = pack(
        builder_,
        {weights_,
         {weights_.access({}), weights_.access(window).layout, {results(), weights_.strides[0]}, {target().lanes, 1}}});
    const Depthwise spec{image, taps(spatial_rank() - 2), taps(spatial_rank() - 1), packed, group_channels()};
    Strided result = builder_.temporary(DType::Float32, shape_, channels_last_);
    builder_.add_tiles(
        result, channels_last_, results(), {image.buffer, packed},
        [spec, &code = cpu_of(builder_).code](const LoopNest& epilogue, std::span<const Buffer> buffers) {
          return make_depthwise_kernel(spec, epilogue, buffers, code);
        });
    return result;
  }

  StageBuilder& builder_;
  const prim::Conv& conv_;
  Strided x_;
  Strided weights_;
  Dims shape_;
  AxisOrder channels_last_ = channels_last(x_.rank());
  std::optional<Strided> code_padding_;  // Set if the operands are codes.
};

}  // namespace

bool is_tiled(const StageBuilder& builder, const Strided& a, const Strided& b) {
  return b.shape.back() != 1 && (rows_per_batch(a, b) != 1 || builder.static_constant(b) != nullptr);
}

bool is_tiled(const prim::Conv& conv, const Strided& weights) {
  return conv.groups == 1 || weights.shape[1] != 1 || weights.rank() > 4 ||
         weights.shape.back().hint() > Depthwise::kMaxWidth;
}

Strided lower_matmul(StageBuilder& builder, const Strided& a, const Strided& b) {
  if (!is_tiled(builder, a, b)) return matmul_by_loop(builder, a, b);
  if (a.type != DType::Float32) return matmul_by_shared_loops(builder, a, b);
  if (const std::optional<Strided> narrow = narrow_matmul(builder, a, b)) return *narrow;
  if (const auto shallow = asks_for_float32(builder) ? shallow_matmul(builder, a, b) : std::nullopt) return *shallow;
  if (is_better_transposed(builder, a, b)) return transposed(lower_matmul(builder, transposed(b), transposed(a)));
  const Strided left = reads_transposed(builder, a, b) ? a : with_depth_innermost(builder, a);
  const int64_t pieces = pieces_of_depth(builder, a, b);
  if (pieces == 1) return matmul_by_tiles(builder, left, {b}, DType::Float32);
  const Strided sums = matmul_by_tiles(builder, in_pieces(left, a.rank() - 1, pieces),
                                       {in_pieces(b, b.rank() - 2, pieces)}, DType::Float32);
  return builder.reshape(builder.reduce(prim::ScalarOp::Add, {&sums, 1}, {{0}}, row_major(sums.rank())),
                         {sums.shape.begin() + 1, sums.shape.end()});
}

Strided lower_conv(StageBuilder& builder, const prim::Conv& conv, Strided x, Strided weights, const Dims& shape) {
  return ConvLowering(builder, conv, std::move(x), std::move(weights), shape).lower();
}

Strided lower_code_matmul(StageBuilder& builder, Strided a, const Strided& b) {
  const int64_t per_word = elements_per_word(a.type);
  if (const Dim depth = a.shape.back(); !exact_div(depth, per_word)) {
    Dims whole_words = a.shape;
    whole_words.back() = ceil_div(depth, Dim(per_word)) * per_word;
    const Strided rows = part_of(builder.temporary(a.type, whole_words, row_major(a.rank())), a.rank() - 1, 0, depth);
    builder.copy(a, rows);
    a = rows;
  }
  return matmul_by_tiles(builder, with_depth_innermost(builder, a), {b}, DType::Int32);
}

Strided lower_code_conv(StageBuilder& builder, const prim::Conv& conv, Strided x, const Strided& padding,
                        Strided weights, const Dims& shape) {
  return ConvLowering(builder, conv, std::move(x), std::move(weights), shape).lower_codes(padding);
}

Strided lower_grouped_matmul(StageBuilder& builder, const Strided& a, const Coded& b) {
  return matmul_by_tiles(builder, with_depth_innermost(builder, a), {.source = b.codes, .coded = &b}, DType::Float32);
}

}  // namespace fusewright::native
