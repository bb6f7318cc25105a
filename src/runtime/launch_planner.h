#pragma once

#include "runtime/chains.h"
#include "runtime/launch.h"

namespace fusewright::runtime {

/// Binds the chains and cuts them into launches and tasks.
std::vector<Launch> plan_launches(const KernelGraph& graph, std::span<const Chain> chains, const SizeValues& sizes,
                                  int threads);

}  // namespace fusewright::runtime
