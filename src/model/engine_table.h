#pragma once

#include "flow/clusters/lineup.h"
#include "fusewright/fusewright.h"

namespace fusewright {

/// The built-in engines, and then those that were registered.
std::vector<std::string> engine_names();
/// Whether it is chosen only by name.
bool is_experimental(const std::string& engine, const EngineSettings& settings);
/// Throws `Error` if the engine is unknown or missing, or for a bad option.
flow::Candidate make_candidate(const std::string& name, const Options& options, EngineSettings settings);
/// The engines that the options or their plan name, and the fallbacks.
flow::Lineup make_lineup(const Options& options, const EngineSettings& settings);

}  // namespace fusewright
