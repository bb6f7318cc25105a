#pragma once

#include "compare/commands.h"

namespace fusewright::compare {

/// The last step of one model on one device.
struct BatchRun {
  fs::path dumps;
  fs::path rules;
  std::string prefix;  ///< Of its files: device_model_step_.
};

/// Pairs the models under `mine`, which holds device/model/id/step, with the rule files in `rules`.
std::vector<BatchRun> find_batch_runs(const fs::path& mine, const fs::path& rules);

}  // namespace fusewright::compare
