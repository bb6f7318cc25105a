#pragma once

#include <functional>

#include "runtime/kernel.h"

namespace fusewright::runtime {

/// Kernels with the same rows, each reading from the earlier ones only what they made of the same row. A band of rows
/// can thus go through all of them on one core, with no barrier, and what lies between them stays in its cache.
/// Attention is such a chain (scores, softmax, weighted sum), as is a Winograd convolution.
using Chain = std::vector<const Kernel*>;

/// Every kernel of the graph in one chain, and the chains in an order that can be run. `allow` is asked before a
/// kernel is added to a chain.
std::vector<Chain> form_chains(const KernelGraph& graph, const std::function<bool(const Kernel&)>& allow);

}  // namespace fusewright::runtime
