#pragma once

#include <vector>

#include "primitives/program.h"

namespace fusewright {

/// A floating-point value whose error counts against a budget.
struct JudgedValue {
  prim::ValueId value;
  size_t output;  ///< The program's output that it is, is a part of or feeds.
};

/// The outputs, except that a concatenation stands for its parts, through any later reshape, and integers stand for
/// the floats that feed them. Values that no floating-point contraction reaches cannot change, and are left out
/// unless they are empty. A program that follows others takes inputs that a contraction may have reached.
std::vector<JudgedValue> judged_values(const prim::Program& program, bool inputs_are_reached = false);

}  // namespace fusewright
