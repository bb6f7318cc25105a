#pragma once

#include "engines/native/loops/loop_nest.h"

namespace fusewright::native {

/// When each op of a nest is computed. A reduction that needs another's result takes a further pass over the reduced
/// axes; what the passes share is computed again or, if costly, kept in scratch.
struct LoopPasses {
  explicit LoopPasses(const LoopNest& nest);

  struct Facts {
    bool varies_by_lane = false;
    bool varies_by_reduced = false;
    int reductions_before = 0;  ///< Passes that must end before its value exists.
    int uses = 0;
    int kept_from_pass = -1;  ///< The pass that leaves it in scratch for later ones, if one does.
    int scratch_row = -1;
    int carried_slot = -1;  ///< Where it waits for later passes, while the present one goes over other rows.
  };
  std::vector<Facts> facts;              ///< By op.
  std::vector<std::vector<int>> passes;  ///< The reductions and stores of each pass.
  std::vector<int> final_stores;         ///< Those that do not vary along the reduced axes.
  int scratch_rows = 0;                  ///< Each holds float32 for the whole last axis.
  int carried_slots = 0;
};

/// For `KernelOutline::overwritable`. Each element must be read only in the step that writes it.
std::vector<std::pair<BufferId, BufferId>> find_overwritable(const LoopNest& nest,
                                                             std::span<const runtime::Buffer> buffers);

}  // namespace fusewright::native
