#pragma once

#include "flow/clusters/lineup.h"
#include "flow/region.h"
#include "fusewright/fusewright.h"

namespace fusewright {

/// Finds what runs each node that we have no definition of: a custom op, else a named engine, else ONNX Runtime as the
/// fallback. Throws `Error`, with one node of each op, if nothing does. All but the options must outlive the result.
flow::ForeignOps find_foreign_ops(const Graph& model, const flow::Lineup& lineup, const Options& options,
                                  const EngineSettings& settings);

}  // namespace fusewright
