#pragma once

#include <string_view>

#include "graph/graph.h"

namespace fusewright {

/// Reads a kernel in MindSpore AKG's JSON format as ONNX nodes. Throws `Error` for a damaged description or an
/// operator that is not supported.
Graph read_kernel_json(std::string_view text);

}  // namespace fusewright
