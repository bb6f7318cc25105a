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

  /// The fault record may be null if there are no checks.
  Bases bases(Workspace& workspace, void* fault_record, std::span<const void* const> inputs,
              std::span<void* const> outputs) const;
  /// Throws `Error` if the run that left this record had an index out of range.
  void check_indices(FaultRecord record) const;

  std::vector<Command> commands;
  int64_t arena_bytes = 0;
  std::vector<std::string> checks;  ///< The node to blame for each.
};

}  // namespace fusewright::native::gpu
