#pragma once

#include <filesystem>
#include <string>

#include "graph/graph.h"

namespace fusewright {

/// Reads an ONNX model. Weights stay views into the mapped file and its external data, which must lie in the model's
/// folder. Throws `Error` for a damaged file.
Graph read_onnx_file(const std::shared_ptr<const MappedFile>& file);

/// External data in memory, as `Graph::content`, less the model itself, and `Graph::external_locations` list it.
struct ExternalData {
  std::vector<std::string> files;
  std::map<std::string, size_t> locations;
};
/// Reads a serialised model, which the graph keeps.
Graph read_onnx_bytes(std::string bytes, ExternalData external = {});

}  // namespace fusewright
