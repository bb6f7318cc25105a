#pragma once

#include "engines/xla/pjrt/client.h"
#include "engines/xla/stablehlo/module.h"
#include "runtime/plan.h"
#include "sizes/size_context.h"

namespace fusewright::xla {

using SharedBuffer = std::shared_ptr<const pjrt::Owned>;

/// A module that is ready to run.
struct Compiled {
  Module module;
  std::vector<std::string> nodes;
  Device device;
  /// Null, like all below, for a GPU that is not there.
  const pjrt::Client* client = nullptr;
  pjrt::Owned executable;
  /// By parameter, and null for what is not a weight.
  std::vector<SharedBuffer> weights;
  double weight_bytes = 0;
};

/// The plan must not outlive it.
std::unique_ptr<Plan> make_plan(const Compiled& compiled, const SizeValues& sizes);

}  // namespace fusewright::xla
