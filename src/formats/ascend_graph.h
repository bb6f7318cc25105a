#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "fusewright/tensor.h"

/// The JSON form of a graph that was built for an Ascend device, as far as it ties ops to those they were made from.
namespace fusewright::ascend {

/// An output of an op.
struct Port {
  std::string op;
  int64_t index = 0;

  bool operator==(const Port&) const = default;
};

struct GraphOutput {
  std::string type;    ///< Such as "DT_FLOAT16".
  Port origin;         ///< Its `op` is empty if the file names none.
  std::string layout;  ///< Of the origin; may be empty.
  Shape shape;         ///< Likewise.
};

struct GraphOp {
  std::string name;
  std::string type;
  int64_t id = 0;
  std::vector<Port> inputs;
  std::vector<GraphOutput> outputs;
  std::optional<std::vector<std::string>> originals;
  bool is_multiop = false;
  std::string l1_group;
};

struct GraphFile {
  std::vector<std::string> graph_names;
  std::vector<GraphOp> ops;  ///< Of all its graphs.
};

/// Throws `Error`, naming the file and the place in it.
GraphFile read_graph_file(const std::filesystem::path& path);

}  // namespace fusewright::ascend
