#pragma once

#include "runtime/arena_pool.h"
#include "runtime/chains.h"
#include "runtime/plan.h"

namespace fusewright::runtime {

/// A flat list of launches over one arena, laid out by liveness. `graph` and `arenas` must outlive it.
std::unique_ptr<Plan> make_launch_plan(const KernelGraph& graph, std::span<const Chain> chains, const SizeValues& sizes,
                                       int threads, ArenaPool& arenas);

}  // namespace fusewright::runtime
