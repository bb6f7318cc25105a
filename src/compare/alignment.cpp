#include "compare/alignment.h"

#include "compare/output.h"

namespace fusewright::compare {
namespace {

Shape without_ones(Shape shape) {
  std::erase(shape, 1);
  return shape;
}

[[noreturn]] void refuse_shapes(const Shape& mine, const Shape& golden) {
  refuse(Status::BadShape, "The shape {} does not match the golden {}.", shape_text(mine), shape_text(golden));
}

/// The view without its padding. The golden shape may lack axes of size one, or have more of them.
View trim(const View& view, const Shape& golden) {
  if (without_ones(view.shape()) == without_ones(golden)) return view;
  Shape padded = golden;
  padded.resize(std::max(golden.size(), view.axes().size()), 1);
  if (!crops_only_padding(view, padded)) refuse_shapes(view.shape(), golden);
  return crop(view, padded);
}

}  // namespace

LaidOut align(const StoredTensor& mine, const Golden& golden, const fs::path& scripts) {
  const Shape shape = golden.view.shape();
  std::string_view layout = golden.layout.empty() ? mine.layout : golden.layout;
  const Tensor& stored = mine.tensor;
  if (stored.elements() == 1 || (layout == "ND" && mine.layout != "FRACTAL_NZ" && mine.layout != "NDC1HWC0")) {
    if (stored.elements() != golden.view.elements()) refuse_shapes(stored.shape(), shape);
    return {stored, ""};
  }
  Shape target = mine.original_shape.empty() ? golden.origin_shape : mine.original_shape;
  if (target.size() == 4 && target != shape && (layout == "NCHW" || layout == "NHWC")) {
    if (permute(target, "NCHW", "NHWC") == shape) layout = "NHWC";
    if (permute(target, "NHWC", "NCHW") == shape) layout = "NCHW";
  }
  if (target.size() == shape.size() || target.empty()) target = shape;
  const bool has_no_order = mine.layout == "ND" || (is_plain(mine.layout) && stored.shape().size() != 4);
  const View converted = has_no_order ? View(stored) : to_layout(mine, layout, target, scripts);
  const bool is_padded = target != shape && crops_only_padding(converted, target);
  const View view = is_padded ? crop(converted, target) : converted;
  if (shape.size() == 1 && view.elements() == shape.front()) return {view, layout};
  // Only the user's script knows how much of its result is padding.
  const bool by_script = !has_no_order && find_converter(scripts, mine.layout, layout);
  return {by_script ? crop(view, shape) : trim(view, shape), layout};
}

}  // namespace fusewright::compare
