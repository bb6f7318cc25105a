#pragma once

#include <string>

#include "engines/native/native_engine.h"
#include "model/session.h"

namespace fusewright {

/// The least time that a kernel could take: its operations at the peak rate, or its weights streamed from memory.
/// Activations are often in cache, so they count only for a kernel that has neither.
double floor_seconds(const KernelProfile& kernel, const MachineLimits& limits);

struct Explanation {
  flow::Observation run;
  /// With their median times.
  std::vector<KernelProfile> kernels;
  MachineLimits limits;
};
/// Runs the call several times.
Explanation measure_call(Session& session, const Call& call);

/// The engines, each node's place, the variants that take the call, and each kernel's median time against its floor.
std::string explain_call(Session& session, const Call& call);
std::string to_text(const Session& session, const Call& call, const Explanation& explanation);

}  // namespace fusewright
