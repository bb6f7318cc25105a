#include <algorithm>
#include <cmath>

#include "engines/native/gpu/gpu_backend.h"
#include "engines/native/gpu/kernels/fragments.h"
#include "engines/native/gpu/libraries/libraries.h"
#include "engines/native/lowering/contraction_views.h"
#include "engines/native/lowering/term.h"
#include "primitives/elements.h"

namespace fusewright::native::gpu {
namespace {

using MakeKernel = std::unique_ptr<Kernel> (*)(Contraction, LoopNest, std::span<const runtime::Buffer>);

/// In the fewest bytes that it is stored in.
Strided stored_form(const LayerOperand& operand) {
  return operand.source && !operand.source->factor ? operand.source->values : operand.values();
}

/// Leaves a mild factor, such as attention puts on its queries and keys, to the results, where it costs no launch.
Strided without_factor(StageBuilder& builder, const LayerOperand& operand, double& factors) {
  constexpr double kLeastFactor = 1.0 / 64;
  if (!operand.source || !operand.source->factor) return stored_form(operand);
  double factor = 0;
  array_of(builder, *operand.source->factor).read<double>(0, {&factor, 1});
  const bool is_mild = factor >= kLeastFactor && factor <= 1;
  if (!is_mild) return operand.values();
  factors *= factor;
  return operand.source->values;
}

/// Not coalesced, so that the layouts of one set of axes split an index alike.
Layout runs_of(const Strided& x, const AxisOrder& axes) {
  Layout runs;
  for (const int axis : axes) {
    if (x.shape[axis] != 1) runs.push_back({x.shape[axis], x.strides[axis]});
  }
  return runs;
}

/// Whether every element of the constant behind x, rounded to the type, passes the test with its original.
bool rounds_well(const Constant& constant, DType type, bool (*test)(double original, double rounded)) {
  constexpr int64_t kPiece = 4096;
  std::vector<double> originals(kPiece);
  std::vector<double> rounded(kPiece);
  std::vector<std::byte> bits(kPiece * size_of(type));
  for (int64_t start = 0; start < constant.tensor.elements(); start += kPiece) {
    const std::span piece = std::span(originals).first(std::min(kPiece, constant.tensor.elements() - start));
    prim::load_elements(constant.tensor.type(), prim::element_address(constant.tensor, start), 1, piece);
    prim::store_elements<double>(type, bits.data(), 1, piece);
    prim::load_elements(type, bits.data(), 1, std::span(rounded));
    if (!std::equal(piece.begin(), piece.end(), rounded.begin(), test)) return false;
  }
  return true;
}

/// The same, worked out once for all variants.
bool remembered(StageBuilder& builder, const Constant& constant, std::string_view question, DType type,
                bool (*test)(double, double)) {
  const auto fill = [&](std::byte* answer) { *answer = std::byte{rounds_well(constant, type, test)}; };
  return *builder.compilation.weights.derive(constant, fmt::format("{} {}", question, name_of(type)), 1, fill) !=
         std::byte{0};
}

bool is_same(double original, double rounded) { return original == rounded; }

/// Operands that are 16-bit floats of one type are multiplied exactly in that type. Others get what is asked for the
/// layer.
Precision choose_precision(StageBuilder& builder, const Strided& a, const Strided& b) {
  const Constant* const weights = b.type == DType::Float32 ? builder.static_constant(b) : nullptr;

  if (a.type != DType::Float32 &&
      (b.type == a.type || (weights != nullptr && remembered(builder, *weights, "exact in", a.type, is_same)))) {
    return a.type == DType::Float16 ? Precision::Float16 : Precision::BFloat16;
  }
  const std::string layer = builder.origin_label();
  Precision precision = builder.compilation.precisions.of(layer);
  if (std::ranges::count(kLowerPrecisions, precision) == 0) precision = Precision::Float32;
  const auto stays_finite = [](double original, double rounded) {
    return std::isinf(original) || !std::isinf(rounded);
  };
  if (precision == Precision::Float16 && weights != nullptr &&
      !remembered(builder, *weights, "finite in", DType::Float16, stays_finite)) {
    precision = Precision::TensorFloat32;
  }
  return builder.graph.layers[layer] = precision;
}

void pack_weights(StageBuilder& builder, const Strided& source, Contraction& contraction) {
  const Constant* const weights = builder.static_constant(source);
  Operand& b = contraction.b;
  if (weights == nullptr || b.type != DType::Float32 || !contraction.depth.is_static() ||
      !contraction.columns.is_static())
    return;
  const DType type = contraction.word_type();
  const std::string form = fmt::format("fragments {} {} {} {}", name_of(type), describe_walk(b.batches),
                                       describe_walk({0, 0, b.lines}), describe_walk({0, 0, b.depth}));
  b.batches.buffer = builder.derived_constant(*weights, form, type, packed_elements(b, type), [&](std::byte* to) {
    pack_fragments(b, static_cast<const std::byte*>(weights->tensor.data()), type, to, builder.compilation.threads);
  });
  b.type = type;
  b.is_packed = true;
  contraction.has_short_weights = remembered(builder, *weights, "exact in", DType::Float16, is_same);
}

Strided add_kernel(StageBuilder& builder, const Contraction& contraction, MakeKernel make, const Dims& shape,
                   const AxisOrder& order, Dim columns) {
  Strided result = builder.temporary(DType::Float32, shape, order);
  builder.add_tiles(result, order, columns, {contraction.a.batches.buffer, contraction.b.batches.buffer},
                    [contraction, make](const LoopNest& epilogue, std::span<const runtime::Buffer> buffers) {
                      return make(contraction, epilogue, buffers);
                    });
  return result;
}

Operand right_operand(const Strided& b, const AxisOrder& batches) {
  const int m = static_cast<int>(b.rank()) - 2;
  return {b.type, b.access(batches), b.access({m + 1}).layout, b.access({m}).layout};
}

/// Whether B is stored in the type that it is multiplied in, or can be converted once.
bool can_be_words(const StageBuilder& builder, const Strided& b, const Contraction& contraction) {
  return b.type == contraction.word_type() || builder.static_constant(b) != nullptr;
}

Strided as_words(StageBuilder& builder, const Strided& b, const Contraction& contraction) {
  return expanded(Term(builder, b).cast(contraction.word_type()).value(), b.shape);
}

/// What keeps the windows inside the image on each axis that has padding.
std::vector<Operand::Bound> find_bounds(const prim::Conv& conv, const Strided& image, const ConvViews& views) {
  const size_t spatial_rank = image.rank() - 2;
  std::vector<Operand::Bound> bounds;
  for (size_t axis = 0; axis < spatial_rank; ++axis) {
    if (conv.before[axis] == 0 && conv.after[axis] == 0) continue;
    Strided coordinate{.shape = views.windows.shape, .strides = Dims(views.windows.rank())};
    coordinate.strides[2 + axis] = conv.strides[axis];
    coordinate.strides[3 + spatial_rank + axis] = conv.dilations[axis];
    bounds.push_back({runs_of(coordinate, views.row_axes), runs_of(coordinate, views.depth_axes), -conv.before[axis],
                      image.shape[2 + axis]});
  }
  return bounds;
}

Contraction as_contraction(std::string_view name, const prim::Conv& conv, const Strided& x, const Strided& weights,
                           const Dims& shape) {
  Strided corner = x;
  for (size_t axis = 2; axis < x.rank(); ++axis)
    corner.offset = corner.offset - conv.before[axis - 2] * x.strides[axis];
  const ConvViews views(conv, corner, weights, shape);
  Contraction contraction{name,
                          {x.type, views.windows.access({1}), runs_of(views.windows, views.row_axes),
                           runs_of(views.windows, views.depth_axes), find_bounds(conv, x, views)},
                          {weights.type, views.filters.access({0}), views.filters.access({1}).layout,
                           views.filters.access(views.filter_depth_axes).layout},
                          true};
  if (contraction.a.bounds.empty()) {
    contraction.a.lines = coalesce(contraction.a.lines);
    contraction.a.depth = coalesce(contraction.a.depth);
  }
  return contraction;
}

}  // namespace

Strided GpuBackend::matmul(StageBuilder& builder, const LayerOperand& left, const LayerOperand& right) {
  // A single column would leave the tensor cores' tiles empty, and a loop fuses with more.
  if (const Strided b = right.values(); b.type != DType::Float32 || b.shape.back() == 1)
    return matmul_by_loop(builder, left.values(), b);
  double factor = 1;
  const Strided a = without_factor(builder, left, factor);
  const Strided b = without_factor(builder, right, factor);
  const int m = static_cast<int>(a.rank()) - 2;
  auto [order, batch_count] = batches_and_rows(b);
  const AxisOrder batches(order.begin(), order.begin() + batch_count);
  Contraction contraction{"matmul",
                          {a.type, a.access(batches), a.access({order.begin() + batch_count, order.end()}).layout,
                           a.access({m + 1}).layout},
                          right_operand(b, batches)};
  contraction.precision = choose_precision(builder, a, b);
  Dims shape = a.shape;
  shape.back() = b.shape.back();
  order.push_back(m + 1);
  const auto scaled = [&](const Strided& sums) {
    const Term products(builder, sums);
    return (factor == 1 ? products : products * products.like(factor)).value();
  };
  if (can_be_words(builder, b, contraction) && libraries_.is_worthwhile(contraction) &&
      libraries_.takes_matrices(contraction.a)) {
    Contraction plain = contraction;
    plain.b = right_operand(as_words(builder, b, contraction), batches);
    if (libraries_.takes_matrices(plain.b))
      return scaled(add_library_kernel(builder, libraries_.matmul(plain), shape, order));
  }
  pack_weights(builder, b, contraction);
  return scaled(add_kernel(builder, contraction, make_contraction_kernel, shape, order, shape.back()));
}

Strided GpuBackend::conv(StageBuilder& builder, const prim::Conv& conv, const LayerOperand& input,
                         const LayerOperand& filters, const Dims& shape) {
  Strided x = stored_form(input);
  Strided weights = stored_form(filters);
  x.shape[1] = pin(x.shape[1]);
  const AxisOrder order = channels_last(x.rank());
  if (filters.values().type != DType::Float32) {
    const Strided padded = padded_image(builder, conv, x, Term(builder, x).like(0).value(), order).value_or(x);
    return conv_by_loop(builder, {conv, padded, weights, shape}, shape);
  }

  const bool is_depthwise = conv.groups > 1 && weights.shape[0] == conv.groups && weights.shape[1] == 1;
  const bool has_taps = product(weights.shape) != weights.shape[0] * weights.shape[1];
  if (x.strides[1] != 1 && x.shape[1].hint() >= kChannelsWorthMoving && has_taps) x = builder.dense(x, order);
  if (is_depthwise) {
    AxisOrder by_tap = row_major(weights.rank());
    std::ranges::rotate(by_tap, by_tap.begin() + 1);
    weights = builder.dense(weights, by_tap);
  } else if (x.strides[1] == 1 && has_taps && builder.static_constant(weights) == nullptr) {
    weights = builder.dense(weights, order);
  }

  Contraction contraction = as_contraction(is_depthwise ? "depthwise" : "conv", conv, x, weights, shape);
  if (!is_depthwise) {
    const Precision precision = contraction.precision = choose_precision(builder, x, weights);
    if (can_be_words(builder, weights, contraction) && libraries_.is_worthwhile(contraction) &&
        libraries_.takes_conv(conv, x, weights, shape)) {
      x = builder.dense(x, order);
      weights = builder.dense(as_words(builder, weights, contraction), order);
      contraction = as_contraction("conv", conv, x, weights, shape);
      contraction.precision = precision;
      return add_library_kernel(builder, libraries_.conv(contraction, conv, x, weights, shape), shape, order);
    }
    pack_weights(builder, weights, contraction);
  }
  return add_kernel(builder, contraction, is_depthwise ? make_depthwise_kernel : make_contraction_kernel, shape, order,
                    shape[1]);
}

}  // namespace fusewright::native::gpu
