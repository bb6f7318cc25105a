#pragma once

#include "compare/commands.h"
#include "compare/stored_tensor.h"
#include "metrics/view.h"

/// From the blocked layouts of a device to the plain ones of a framework, and back.
namespace fusewright::compare {

/// Whether the layout's name is just its axes, such as NHWC.
bool is_plain(std::string_view layout);

/// The user's script for a conversion, if there is one.
std::optional<fs::path> find_converter(const fs::path& scripts, std::string_view from, std::string_view to);

/// The tensor in another layout, with its padding still in place. `target` is the shape that it is meant to have there,
/// and may be empty. A script in `scripts`, if there is one for the two layouts, does it instead.
View to_layout(const StoredTensor& stored, std::string_view layout, const Shape& target, const fs::path& scripts = {});

/// The axes of one plain layout in the order of another.
View permute(const View& view, std::string_view from, std::string_view to);
Shape permute(const Shape& shape, std::string_view from, std::string_view to);

/// The part that starts at the origin. Throws `Failure` unless the view has that much.
View crop(const View& view, const Shape& shape);
/// Whether cropping to the shape takes away nothing but the padding of a last block.
bool crops_only_padding(const View& view, const Shape& shape);

/// A dump does not say which layout its original shape is in. This is that shape for `layout`, reordered if it only
/// fits the stored one in another order.
Shape original_shape_for(const StoredTensor& stored, std::string_view layout);

struct LaidOut {
  View view;
  std::string_view layout;
};

/// The tensor as its original shape describes it, in NCHW or ND; or as it is stored, if that shape does not fit.
LaidOut restore(const StoredTensor& stored, const fs::path& scripts);

}  // namespace fusewright::compare
