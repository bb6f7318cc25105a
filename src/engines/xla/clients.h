#pragma once

#include "engines/engine.h"
#include "engines/xla/pjrt/client.h"

namespace fusewright::xla {

/// The process's client for this device and, on the CPU, this number of threads. Loads the plug-in, and throws `Error`
/// with the command that installs it if it is missing. Needs a `ForkGuard`.
const pjrt::Client& client_for(const EngineSettings& settings);

/// A serialised CompileOptionsProto.
std::string compile_options(Device device);

}  // namespace fusewright::xla
