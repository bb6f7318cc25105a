#pragma once

#include "engines/native/gpu/runtime/code_store.h"
#include "engines/native/gpu/runtime/replay.h"
#include "engines/native/gpu/runtime/workspace.h"

namespace fusewright::native::gpu {

/// Launches over one arena, laid out by liveness.
struct CommandList {
  /// Constant buffers have their `data` on the GPU. There is one code for each launch.
  CommandList(const KernelGraph& graph, std::span<const ScheduledLaunch> launches,
              std::span<const LaunchCode* const> codes, const SizeValues& sizes);

  Bases bases(Workspace& workspace, std::span<const void* const> inputs, std::span<void* const> outputs) const;
  /// Waits for the run if it checks any index, and throws `Error` if one was out of range.
  void check_indices(Device device, Workspace& workspace) const;

  std::vector<Command> commands;
  int64_t arena_bytes = 0;
  std::vector<std::string> checks;  ///< The node to blame for each.
};

}  // namespace fusewright::native::gpu
