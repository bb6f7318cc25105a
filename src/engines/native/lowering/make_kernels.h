#pragma once

#include "engines/native/lowering/fuse.h"
#include "engines/native/lowering/stage_builder.h"

namespace fusewright::native {

/// Turns each group into a kernel, storing only what is read outside it, and requests the code.
runtime::GraphOf<runtime::KernelOutline> make_kernels(StageGraph graph, std::span<const FusedGroup> groups,
                                                      Compilation& compilation);

}  // namespace fusewright::native
