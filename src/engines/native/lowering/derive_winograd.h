#pragma once

#include "engines/native/lowering/stages.h"
#include "runtime/derivation.h"

namespace fusewright::native {

/// Writes these convolutions out as their transforms and products, so that each of their stages computes an
/// instruction.
runtime::Derivation with_winograd_steps(runtime::Derivation derivation, std::span<const WinogradStages> layers);

}  // namespace fusewright::native
