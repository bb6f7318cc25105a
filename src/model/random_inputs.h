#pragma once

#include "model/signature.h"

namespace fusewright {

using ShapesByName = std::map<std::string, Shape, std::less<>>;

/// Adds seeded random data for each required input that `feed` lacks and each input in `shapes`, and returns their
/// names. Masks are ones, and other wide integers are zero or one, which is a valid index into any table.
/// A free axis follows a given one of the same name; otherwise it is 1 if first, 0 if named as a past length, else 128.
std::vector<std::string> add_random_inputs(const Signature& signature, const ShapesByName& shapes, Feed& feed);

}  // namespace fusewright
