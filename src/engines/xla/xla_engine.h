#pragma once

#include "engines/engine.h"

namespace fusewright {

/// Compiles the primitives as StableHLO, through the PJRT plug-in for the device.
std::unique_ptr<Engine> make_xla_engine(const EngineSettings& settings);
/// Such as "cpu" or "sm_90".
std::string xla_target(const EngineSettings& settings);

}  // namespace fusewright
