#pragma once

#include <memory>
#include <span>
#include <string>

#include "engines/engine.h"

namespace fusewright {

struct ChosenEngine {
  std::unique_ptr<Engine> engine;
  std::string_view name;
  std::string target;  ///< Such as "avx512".
};

/// The first of the named engines that takes every node. Throws `Error`, with each refusal, if none does.
ChosenEngine choose_engine(const Graph& graph, std::span<const std::string> names, const EngineSettings& settings);

}  // namespace fusewright
