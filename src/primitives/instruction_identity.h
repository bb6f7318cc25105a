#pragma once

#include "primitives/program.h"

/// When two instructions compute the same value: origins do not count, small literals are told apart by their bytes,
/// and large ones by their address.
namespace fusewright::prim {

struct InstructionHash {
  size_t operator()(const Instruction& instruction) const;
};

struct SameInstruction {
  bool operator()(const Instruction& a, const Instruction& b) const;
};

}  // namespace fusewright::prim
