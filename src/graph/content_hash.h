#pragma once

#include <string>

#include "graph/graph.h"

namespace fusewright {

/// "xxh128:" and the XXH3 128-bit hash of `graph.content`. Stored plans hold it, so it must never change.
/// Throws `Error` if a file has been overwritten since it was read.
std::string content_hash(const Graph& graph);

}  // namespace fusewright
