#pragma once

#include "compare/layouts.h"

namespace fusewright::compare {

/// A golden tensor, and what a rule file says of it. The layout and the shape may be empty.
struct Golden {
  View view;
  std::string_view layout;
  Shape origin_shape;
};

/// My tensor in the golden layout and shape; or as stored and with no layout, if those do not matter. Throws `Error` if
/// that would drop more than padding.
LaidOut align(const StoredTensor& mine, const Golden& golden, const fs::path& scripts);

}  // namespace fusewright::compare
