#pragma once

#include <string>

#include "engines/native/native_engine.h"
#include "model/session.h"

namespace fusewright {

/// The least time that a kernel could take: its operations at the peak rate, or its weights streamed from memory.
/// Activations are often in cache, so they count only for a kernel that has neither.
double floor_seconds(const KernelProfile& kernel, const MachineLimits& limits);

/// The engine, the variants that take the call, and each kernel's median time against its floor.
std::string explain_call(Session& session, const Call& call);

}  // namespace fusewright
