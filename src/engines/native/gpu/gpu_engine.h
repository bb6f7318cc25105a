#pragma once

#include "engines/engine.h"

namespace fusewright::native::gpu {

/// The native engine for the GPU that the settings name. Throws `Error` if that is missing or too old.
std::unique_ptr<Engine> make_gpu_engine(const EngineSettings& settings);

/// Such as "sm_90".
std::string architecture_name(const EngineSettings& settings);

}  // namespace fusewright::native::gpu
