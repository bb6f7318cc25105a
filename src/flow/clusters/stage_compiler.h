#pragma once

#include "flow/clusters/dump.h"
#include "flow/clusters/lineup.h"
#include "flow/variant.h"

namespace fusewright::flow {

/// What compiling one stage takes.
struct StageJob {
  const Graph& model;
  const Region& region;
  const Lineup& lineup;
  const EngineSettings& settings;
  const LayerPrecisions& precisions;
  OutputPool& pool;
  Trace& trace;
  Dump* dump;  ///< May be null.
};

/// Cuts the stage into clusters, and has each compiled by its engine. Takes the stage's values.
CompiledStage compile_stage(const StageJob& job, LoweredStage& stage, prim::Program program);

}  // namespace fusewright::flow
