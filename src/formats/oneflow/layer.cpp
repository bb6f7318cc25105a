#include <algorithm>
#include <array>

#include "base/check.h"
#include "base/numbers.h"
#include "formats/oneflow/operator.h"

// Products, windows and norms, with their gradients.
namespace fusewright::oneflow {
namespace {

Value matrices(const Value& x, bool is_transposed) {
  if (x.rank() < 2) fail("an operand of shape [{}] is not a matrix", fmt::join(*x.shape, ","));
  return is_transposed ? transpose_end(x, {1, 0}) : x;
}

Value product(const Value& a, const Value& b) { return a.draft->add("MatMul", {a, b}, a.type); }

Value matmul(Operator& op, OnnxOp /*name*/) {
  return product(matrices(op.input("a"), op.flag("transpose_a")), matrices(op.input("b"), op.flag("transpose_b"))) *
         op.number("alpha", 1);
}

Value shared_matrix_gradient(Operator& op, OnnxOp /*name*/) {
  const auto rows = [](const Value& x) {
    return reshape(x, {count_elements(*x.shape) / std::max<int64_t>(x.size(-1), 1), x.size(-1)});
  };
  return product(matrices(rows(op.input("a")), true), rows(op.input("b"))) * op.number("alpha", 1);
}

Value fully_connected(Operator& op, OnnxOp /*name*/) {
  const Value weights = matrices(op.input("weight"), true);
  const Value y = product(reshape(op.input("in"), {op.result().shape.at(0), weights.size(0)}), weights);
  return op.has("bias") ? y + op.input("bias") : y;
}

Value bias_add(Operator& op, OnnxOp /*name*/) {
  const Value x = op.input("a");
  return x + along(op.input("b"), x, op.integer("axis"));
}

/// An op on images, seen with its channels first.
class Images {
 public:
  explicit Images(Operator& op) : op_(op), is_last_(op.text("data_format") == "channels_last") {}

  Value input(const std::string& port) const {
    const Value x = op_.input(port);
    return transpose(x, order(x.rank()));
  }
  Shape result_shape() const {
    const Shape declared = op_.result().shape;
    Shape shape;
    for (const int64_t axis : order(std::ssize(declared))) shape.push_back(declared[axis]);
    return shape;
  }
  Value restored(const Value& y) const {
    Shape back = axis_range<int64_t>(0, y.rank());
    if (is_last_) std::rotate(back.begin() + 1, back.begin() + 2, back.end());
    return transpose(y, back);
  }
  Value result(const Value& y) const { return restored(reshape(y, result_shape())); }

 private:
  Shape order(int64_t rank) const {
    if (rank < 3) fail("an image of {} axes has none of space", rank);
    Shape axes = axis_range<int64_t>(0, rank);
    if (is_last_) std::rotate(axes.begin() + 1, axes.end() - 1, axes.end());
    return axes;
  }

  Operator& op_;
  bool is_last_;
};

/// Sliding windows over the spatial axes.
struct Windows {
  Shape size;
  Shape strides;
  Shape dilations;
  Shape before;

  /// What the last of `count` windows reaches beyond an image of that length. It is negative if it falls short.
  int64_t beyond(size_t axis, int64_t length, int64_t count) const {
    constexpr int64_t kMost = int64_t{1} << 20;
    for (const int64_t number : {size.at(axis), strides.at(axis), dilations.at(axis), before.at(axis)}) {
      if (number < 0 || number > kMost) fail("a window's size, stride, dilation or padding is {}", number);
    }
    return (count - 1) * strides[axis] + (size[axis] - 1) * dilations[axis] + 1 - before[axis] - length;
  }

  /// As ONNX has them, padded at the end just so far that `image` has as many windows as `result`.
  Draft::Attributes attributes(const Shape& image, const Shape& result) const {
    Shape pads = before;
    for (size_t axis = 0; axis < size.size(); ++axis)
      pads.push_back(std::max<int64_t>(beyond(axis, image.at(axis + 2), result.at(axis + 2)), 0));
    Draft::Attributes all{{"kernel_shape", size}, {"strides", strides}, {"pads", pads}};
    if (dilations != Shape(size.size(), 1)) all.emplace("dilations", dilations);
    return all;
  }

  /// Spreads each element of x over its window of an image of that shape.
  Value transposed(const Value& x, const Value& weights, int64_t groups, const Shape& image) const {
    Draft::Attributes all = attributes(image, *x.shape);
    Shape unreached;
    for (size_t axis = 0; axis < size.size(); ++axis)
      unreached.push_back(std::max<int64_t>(-beyond(axis, image[axis + 2], x.shape->at(axis + 2)), 0));
    all.insert({{"group", groups}, {"output_padding", unreached}});
    return x.draft->add("ConvTranspose", {x, weights}, x.type, image, all);
  }
};

Windows conv_windows(const Operator& op) {
  return {op.integers("kernel_size"), op.integers("strides"), op.integers("dilation_rate"),
          op.integers("padding_before")};
}

Value conv(Operator& op, OnnxOp /*name*/) {
  const Images images(op);
  std::vector operands{images.input("in"), images.input("weight")};
  if (op.has("bias")) operands.push_back(op.input("bias"));
  Draft::Attributes attributes = conv_windows(op).attributes(*operands[0].shape, images.result_shape());
  attributes.emplace("group", op.integer("groups", 1));
  return images.result(op.draft().add("Conv", operands, operands[0].type, {}, attributes));
}

Value transposed_conv(Operator& op, OnnxOp /*name*/) {
  const Images images(op);
  const bool is_gradient = op.has("x_like");
  if (is_gradient) op.input("x_like");
  return images.result(conv_windows(op).transposed(images.input(is_gradient ? "dy" : "in"),
                                                   images.input(is_gradient ? "filter" : "weight"),
                                                   op.integer("groups", 1), images.result_shape()));
}

Value filter_gradient(Operator& op, OnnxOp /*name*/) {
  const Images images(op);
  const Value x = images.input("x");
  const Value dy = images.input("dy");
  Draft::Attributes attributes = conv_windows(op).attributes(*x.shape, *dy.shape);
  attributes.emplace("group", op.integer("groups", 1));
  const Value gradient = op.draft().add("ConvWeightGradient", {x, dy}, x.type, {}, attributes);
  op.last_node().domain = kOwnDomain;
  return images.result(gradient);
}

/// PyTorch's kind of pooling pads both ends alike. TensorFlow's may pad so that no window is lost.
Windows pool_windows(const Operator& op, const Shape& image, const Shape& result) {
  const bool is_tensorflows = !op.integers("pool_size").empty();
  Windows windows =
      is_tensorflows
          ? Windows{op.integers("pool_size"), op.integers("strides"), {}, op.integers("padding_before")}
          : Windows{op.integers("kernel_size"), op.integers("stride"), op.integers("dilation"), op.integers("padding")};
  if (windows.dilations.empty()) windows.dilations.resize(windows.size.size(), 1);
  const std::string kind = op.text("padding");
  if (!is_tensorflows || kind == "customized") return windows;
  windows.before.assign(windows.size.size(), 0);
  for (size_t axis = 0; axis < windows.size.size() && kind != "valid"; ++axis) {
    const int64_t total = std::max<int64_t>(windows.beyond(axis, image.at(axis + 2), result.at(axis + 2)), 0);
    windows.before[axis] = (total + (kind == "same_lower" ? 1 : 0)) / 2;
  }
  return windows;
}

Value max_pool(Operator& op, OnnxOp /*name*/) {
  const Images images(op);
  const Value x = images.input("x");
  const Shape shape = images.result_shape();
  const Draft::Attributes attributes = pool_windows(op, *x.shape, shape).attributes(*x.shape, shape);
  if (op.wants("indice")) {
    Value positions = op.draft().add("MaxPoolInPlane", {x}, DType::Int64, shape, attributes);
    op.last_node().domain = kOwnDomain;
    op.last_node().outputs.push_back(positions.name += "i");
    op.give("indice", images.restored(positions));
  }
  return images.result(op.draft().add("MaxPool", {x}, x.type, {}, attributes));
}

Value max_pool_gradient(Operator& op, OnnxOp /*name*/) {
  const Images images(op);
  const auto planes = [](Shape shape) {
    return Shape{shape[0], shape[1], count_elements({shape.begin() + 2, shape.end()})};
  };
  const Value dy = images.input("dy");
  const Value positions = reshape(images.input("indice"), planes(*dy.shape));
  return images.result(scatter_add(planes(*images.input("x").shape), positions, reshape(dy, *positions.shape), 2));
}

/// One over the count that each window's sum is divided by.
Value pool_weights(const Operator& op, const Windows& windows, const Value& x, const Shape& result) {
  if (const int64_t divisor = op.integer("divisor_override", 0); divisor != 0)
    return like(x, 1 / static_cast<double>(divisor));
  Value weights = like(x, 1);
  for (size_t axis = 0; axis < windows.size.size(); ++axis) {
    const int64_t margin = op.flag("count_include_pad") ? windows.before[axis] : 0;
    const Value count = x.draft->scalar(DType::Float32, static_cast<double>(result.at(axis + 2)));
    const Value numbers =
        x.draft->add("Range", {like(count, 0), count, like(count, 1)}, count.type, Shape{result[axis + 2]});
    const Value first =
        numbers * static_cast<double>(windows.strides[axis]) + static_cast<double>(-windows.before[axis]);
    const Value end = map("Min", {first + static_cast<double>(windows.size[axis]),
                                  like(first, static_cast<double>(x.shape->at(axis + 2) + margin))});
    weights = weights / along(end - map("Max", {first, like(first, static_cast<double>(-margin))}), x,
                              static_cast<int64_t>(axis) + 2);
  }
  return weights;
}

Value average_pool(Operator& op, OnnxOp /*name*/) {
  const Images images(op);
  const Value x = images.input("x");
  const Shape shape = op.has("dy") ? *images.input("dy").shape : images.result_shape();
  const Windows windows = pool_windows(op, *x.shape, shape);
  Draft::Attributes attributes = windows.attributes(*x.shape, shape);
  const Value weights = pool_weights(op, windows, x, shape);
  if (op.has("dy")) {
    Shape filters{x.size(1), 1};
    filters.insert(filters.end(), windows.size.begin(), windows.size.end());
    return images.result(
        windows.transposed(images.input("dy") * weights, conform(like(x, 1), x.type, filters), x.size(1), *x.shape));
  }
  attributes.emplace("count_include_pad", int64_t{1});
  const auto area = static_cast<double>(count_elements(windows.size));
  return images.result(op.draft().add("AveragePool", {x}, x.type, shape, attributes) * (weights * area));
}

/// Each spatial axis of the larger shape as that of the smaller, and then a block.
Shape in_blocks(const Shape& larger, const Shape& smaller, bool is_larger) {
  Shape shape{larger.at(0), larger.at(1)};
  for (size_t axis = 2; axis < larger.size(); ++axis) {
    if (smaller.at(axis) == 0 || larger[axis] % smaller[axis] != 0)
      fail_unsupported("a size of {} that is no multiple of {} is not supported", larger[axis], smaller[axis]);
    shape.insert(shape.end(), {smaller[axis], is_larger ? larger[axis] / smaller[axis] : 1});
  }
  return shape;
}

Value sum_blocks(const Value& x, const Shape& shape) {
  return sum_to(reshape(x, in_blocks(*x.shape, shape, true)), in_blocks(*x.shape, shape, false));
}

Value adaptive_average_pool(Operator& op, OnnxOp /*name*/) {
  const Value x = op.input("x");
  const Shape pooled = op.has("dy") ? *op.input("dy").shape : op.result().shape;
  const double share = static_cast<double>(count_elements(pooled)) / static_cast<double>(count_elements(*x.shape));
  if (!op.has("dy")) return sum_blocks(x, pooled) * share;
  return conform(reshape(op.input("dy") * share, in_blocks(*x.shape, pooled, false)), x.type,
                 in_blocks(*x.shape, pooled, true));
}

Value upsample(Operator& op, OnnxOp /*name*/) {
  const Images images(op);
  const Value x = images.input("x");
  const Shape shape = images.result_shape();
  if (op.has("dy")) return images.result(sum_blocks(images.input("dy"), shape));
  const Draft::Attributes attributes{{"coordinate_transformation_mode", std::string("asymmetric")},
                                     {"nearest_mode", std::string("floor")}};
  const Value omitted{&op.draft(), "", x.type};
  if (!op.integers("output_size").empty())
    return images.result(
        op.draft().add("Resize", {x, omitted, omitted, op.draft().integers(shape)}, x.type, {}, attributes));
  const Tensor scales(DType::Float32, {4});
  std::ranges::copy(std::array<float, 4>{1, 1, static_cast<float>(op.number("height_scale")),
                                         static_cast<float>(op.number("width_scale"))},
                    scales.as<float>().begin());
  return images.result(op.draft().add("Resize", {x, omitted, op.draft().constant(scales)}, x.type, {}, attributes));
}

Value mean(const Value& x, const Shape& axes) { return reduce("ReduceMean", x, axes); }

Value widened(const Value& x) { return size_of(x.type) < sizeof(float) ? cast(x, DType::Float32) : x; }

/// The gradient of standardising over the axes.
Value through_standardising(const Value& dy, const Value& standard, const Value& inverse, const Shape& axes) {
  return (dy - mean(dy, axes) - standard * mean(dy * standard, axes)) * inverse;
}

Shape other_axes(const Value& x, int64_t axis) {
  Shape axes = axis_range<int64_t>(0, x.rank());
  axes.erase(axes.begin() + checked_axis(axis, x.rank()));
  return axes;
}

Value batch_norm(Operator& op, OnnxOp /*name*/) {
  const Value x = widened(op.input("x"));
  const auto per_channel = [&](const Value& vector) { return along(vector, x, op.integer("axis")); };
  const bool trains = op.flag("training");
  const Shape axes = other_axes(x, op.integer("axis"));
  const Value centre = trains ? mean(x, axes) : per_channel(op.input("moving_mean"));
  const Value centred = x - centre;
  const Value variance = trains ? mean(centred * centred, axes) : per_channel(op.input("moving_variance"));
  const Value inverse = rsqrt(variance + op.number("epsilon"));
  if (trains && op.has("moving_mean")) {
    const double count =
        static_cast<double>(count_elements(*x.shape)) / static_cast<double>(count_elements(*centre.shape));
    for (const auto& [port, seen] :
         {std::pair("moving_mean", centre), {"moving_variance", variance * (count / (count - 1))}}) {
      const Value kept = op.state(port);
      op.assign(port,
                kept * op.number("momentum") + conform(seen, kept.type, *kept.shape) * (1 - op.number("momentum")));
    }
  }
  const Value y = centred * (inverse * per_channel(op.input("gamma"))) + per_channel(op.input("beta"));
  op.give("mean", centre);
  op.give("inv_variance", inverse);
  return y;
}

Value batch_norm_gradient(Operator& op, OnnxOp /*name*/) {
  const Value x = widened(op.input("x"));
  const auto per_channel = [&](const std::string& port) { return along(op.input(port), x, op.integer("axis")); };
  const Shape axes = other_axes(x, op.integer("axis"));
  const Value dy = widened(op.input("dy"));
  const Value inverse = per_channel("inv_variance");
  const Value standard = (x - per_channel("mean")) * inverse;
  op.give("beta_diff", reduce("ReduceSum", dy, axes));
  op.give("gamma_diff", reduce("ReduceSum", dy * standard, axes));
  return through_standardising(dy, standard, inverse * per_channel("gamma"), axes);
}

Shape axes_from(const Operator& op, const std::string& name, const Value& x) {
  return axis_range<int64_t>(checked_axis(op.integer(name), x.rank()), x.rank());
}

Value layer_norm(Operator& op, OnnxOp /*name*/) {
  const Value x = widened(op.input("x"));
  const Shape axes = axes_from(op, "begin_norm_axis", x);
  const Value centre = mean(x, axes);
  const Value centred = x - centre;
  const Value inverse = rsqrt(mean(centred * centred, axes) + op.number("epsilon"));
  Value y = centred * inverse;
  if (op.has("gamma")) y = y * cast(op.input("gamma"), x.type);
  if (op.has("beta")) y = y + cast(op.input("beta"), x.type);
  op.give("mean", centre);
  op.give("inv_variance", inverse);
  return y;
}

/// Of the input, or of the parameters.
Value layer_norm_gradient(Operator& op, OnnxOp attribute) {
  const Value x = widened(op.input("x"));
  const Value dy = widened(op.input("dy"));
  const auto per_row = [&](const std::string& port) {
    Shape shape = *op.input(port).shape;
    shape.resize(x.rank(), 1);
    return conform(op.input(port), x.type, shape);
  };
  const Value inverse = per_row("inv_variance");
  const Value standard = (x - per_row("mean")) * inverse;
  const Shape axes = axes_from(op, attribute, x);
  if (op.wants("dx"))
    return through_standardising(op.has("gamma") ? dy * cast(op.input("gamma"), x.type) : dy, standard, inverse, axes);
  op.give("beta_diff", reduce("ReduceSum", dy, axis_range<int64_t>(0, axes[0])));
  return reduce("ReduceSum", dy * standard, axis_range<int64_t>(0, axes[0]));
}

constexpr auto kOps = std::to_array<Translation>({
    {"adaptive_avg_pool2d adaptive_avg_pool2d_grad", adaptive_average_pool},
    {"avg_pool_2d avg_pool_2d_grad tf_avg_pool_2d", average_pool},
    {"batch_matmul broadcast_matmul matmul", matmul},
    {"bias_add", bias_add},
    {"broadcast_matmul_grad_b", shared_matrix_gradient},
    {"conv1d conv2d conv3d", conv},
    {"conv_data_grad deconv2d", transposed_conv},
    {"conv_filter_grad", filter_gradient},
    {"fully_connected", fully_connected},
    {"layer_norm", layer_norm},
    {"layer_norm_grad", layer_norm_gradient, "begin_norm_axis"},
    {"layer_norm_param_grad", layer_norm_gradient, "begin_params_axis"},
    {"max_pool_2d tf_max_pool_2d", max_pool},
    {"max_pool_2d_grad", max_pool_gradient},
    {"normalization", batch_norm},
    {"normalization_grad", batch_norm_gradient},
    {"upsample_nearest upsample_nearest_2d upsample_nearest_2d_grad", upsample},
});

}  // namespace

std::span<const Translation> layer_ops() { return kOps; }

}  // namespace fusewright::oneflow
