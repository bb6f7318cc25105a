#pragma once

#include "engines/native/gpu/runtime/commands.h"
#include "runtime/plan.h"

namespace fusewright::native::gpu {

/// Without commands, it can only give its files. The graph and the workspaces must outlive it.
std::unique_ptr<Plan> make_gpu_plan(const KernelGraph& graph, std::vector<ScheduledLaunch> launches,
                                    std::optional<CommandList> commands, const SizeValues& sizes,
                                    const Machine& machine, Workspaces& workspaces);

}  // namespace fusewright::native::gpu
