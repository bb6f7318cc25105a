#include <algorithm>

#include "ops/formulas.h"
#include "ops/table.h"

namespace fusewright::ops {
namespace {

Outputs lower_reshape(Call& call) {
  const Value x = call.input(0);
  const bool zero_is_a_size = call.flag("allowzero");
  const Dims given = call.sizes(1, "shape");
  const auto refuse = [&](std::string_view cause) {
    fail("cannot reshape {} to [{}]: {}", describe(x), fmt::join(given, ","), cause);
  };

  Dims shape = given;
  std::optional<int> inferred;
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    if (guard_less(0, shape[axis])) continue;
    if (guard_equal(shape[axis], 0)) {
      if (!zero_is_a_size && axis >= x.rank()) refuse("a 0 has no size to copy");
      if (!zero_is_a_size) shape[axis] = x.dim(axis);
    } else {
      if (inferred || !guard_equal(shape[axis], -1)) refuse("only one size may be negative, and it must be -1");
      inferred = axis;
      shape[axis] = 1;
    }
  }
  if (inferred) {
    const Dim others = product(shape);
    const Dim size = floor_div(product(x.shape()), others);
    if (guard_equal(others, 0) || !guard_equal(size * others, product(x.shape()))) refuse("no size fits the -1");
    shape[*inferred] = size;
  }
  return reshape(x, shape);
}

Outputs lower_flatten(Call& call) {
  const Value x = call.input(0);
  const int axis = call.integer("axis", 1) == x.rank() ? x.rank() : call.axis(1, x.rank());
  return reshape(x, {product(sizes_of(x, 0, axis)), product(sizes_of(x, axis, x.rank()))});
}

Outputs lower_squeeze(Call& call) {
  const Value x = call.input(0);
  if (const std::optional<std::vector<int>> axes = call.axes(1, x.rank())) return squeeze(x, *axes);
  Dims shape = x.shape();
  std::erase_if(shape, [](Dim size) { return guard_equal(size, 1); });
  return reshape(x, shape);
}

Outputs lower_unsqueeze(Call& call) {
  const Value x = call.input(0);
  const std::optional<Dims> axes = call.sizes_or_attribute(1, "axes");
  if (!axes) fail("'axes' is missing");
  return unsqueeze(x, checked_axes(pin_all(*axes), x.rank() + static_cast<int>(axes->size())));
}

Outputs lower_transpose(Call& call) {
  const Value x = call.input(0);
  if (const auto* const order = call.find<Shape>("perm")) return transpose(x, checked_axes(*order, x.rank()));
  std::vector<int> reversed = axis_range(0, x.rank());
  std::ranges::reverse(reversed);
  return transpose(x, reversed);
}

Outputs lower_expand(Call& call) {
  const Value x = call.input(0);
  return broadcast_to(x, prim::broadcast_shapes(x.shape(), call.sizes(1, "shape")));
}

Outputs lower_tile(Call& call) {
  const Value x = call.input(0);
  require_shape(call.input(1), {x.rank()}, "'repeats'");
  const Dims repeats = call.sizes(1, "repeats");
  Dims single;
  Dims repeated;
  Dims result;
  for (int axis = 0; axis < x.rank(); ++axis) {
    single.insert(single.end(), {1, x.dim(axis)});
    repeated.insert(repeated.end(), {repeats[axis], x.dim(axis)});
    result.push_back(repeats[axis] * x.dim(axis));
  }
  return reshape(broadcast_to(reshape(x, single), repeated), result);
}

/// Whether the place in a block is the outer part of a channel's number, rather than the inner.
bool is_block_major(Call& call) { return call.choice<bool>("mode", {{"DCR", true}, {"CRD", false}}); }

Outputs lower_depth_to_space(Call& call) {
  const Value x = call.input(0);
  require_rank(x, 4, "the input");
  const int64_t block = call.count("blocksize");
  const Dim channels = divide_evenly(x.dim(1), block * block, "the number of channels");
  const Value blocks = is_block_major(call)
                           ? transpose(reshape_axes(x, 1, 2, {block, block, channels}), {0, 3, 4, 1, 5, 2})
                           : transpose(reshape_axes(x, 1, 2, {channels, block, block}), {0, 1, 4, 2, 5, 3});
  return reshape(blocks, {x.dim(0), channels, x.dim(2) * block, x.dim(3) * block});
}

Outputs lower_space_to_depth(Call& call) {
  const Value x = call.input(0);
  require_rank(x, 4, "the input");
  const int64_t block = call.count("blocksize");
  const Dim height = divide_evenly(x.dim(2), block, "the height");
  const Dim width = divide_evenly(x.dim(3), block, "the width");
  const Value blocks = reshape_axes(x, 2, 4, {height, block, width, block});
  const Value stacked =
      is_block_major(call) ? transpose(blocks, {0, 3, 5, 1, 2, 4}) : transpose(blocks, {0, 1, 3, 5, 2, 4});
  return reshape_axes(stacked, 1, 4, {x.dim(1) * block * block});
}

constexpr auto kOps = std::to_array<Op>({
    {"DepthToSpace", lower_depth_to_space},
    {"Expand", lower_expand},
    {"Flatten", lower_flatten},
    {"Reshape", lower_reshape},
    {"SpaceToDepth", lower_space_to_depth},
    {"Squeeze", lower_squeeze},
    {"Tile", lower_tile},
    {"Transpose", lower_transpose},
    {"Unsqueeze", lower_unsqueeze},
});

}  // namespace

std::span<const Op> layout_ops() { return kOps; }

}  // namespace fusewright::ops
