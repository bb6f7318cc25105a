#pragma once

#include <filesystem>
#include <string>

#include "graph/graph.h"

namespace fusewright {

/// Reads an ONNX model. Weights stay views into the mapped file and its external data, which must lie in the model's
/// folder. Throws `Error` for a damaged file.
Graph read_onnx_file(const std::filesystem::path& path);
/// The same for a serialised model, which the graph keeps. It cannot have external data.
Graph read_onnx_bytes(std::string bytes);

}  // namespace fusewright
