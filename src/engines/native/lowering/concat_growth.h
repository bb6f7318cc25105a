#pragma once

#include <map>

#include "primitives/program.h"

namespace fusewright::native {

/// A concatenation's place in a series in which each appends to the one before, as in a densely connected network.
/// The series shares the last one's buffer, so that each part is copied once.
struct ConcatGrowth {
  prim::ValueId last;
  size_t parts_in_place = 0;  ///< Its leading operands that are already there.
  /// A concatenation that is its only user, and in whose buffer it is made, from `start` on.
  std::optional<prim::ValueId> outer;
  Dim start;
};

/// For every Concat of the program; most are a series of one.
std::map<prim::ValueId, ConcatGrowth> find_concat_growth(const prim::Program& program);

}  // namespace fusewright::native
