#pragma once

#include <string>

#include "graph/graph.h"

namespace fusewright {

/// The graph as a serialised model, in the oldest IR version that has its opset. Throws `Error` if that would pass
/// Protocol Buffers' limit of 2 GiB.
std::string write_onnx(const Graph& graph);

}  // namespace fusewright
