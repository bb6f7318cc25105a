#pragma once

#include "engines/native/gpu/kernels/kernel.h"
#include "primitives/trace.h"

namespace fusewright::native::gpu {

class Libraries;

/// Makes one kernel of each contraction, softmax and contraction whose scores and weights nothing else reads.
void fuse_attention(KernelGraph& graph, const Machine& machine, Libraries& libraries, Trace& trace);

}  // namespace fusewright::native::gpu
