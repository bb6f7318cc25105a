#include "cli/info.h"

#include <fmt/format.h>

#include "base/terminal.h"
#include "formats/model_file.h"
#include "model/signature.h"

namespace fusewright::cli {
namespace {

void print(std::string_view topic, std::string_view text) {
  if (!text.empty()) fmt::print("{:<16}{}\n", topic, printable_lines(std::string(text)));
}

}  // namespace

void info_command(const std::filesystem::path& model) {
  const Graph graph = read_model_file(model);
  const Signature signature(graph);
  for (const TensorInfo& info : signature.inputs()) print("input", to_string(info));
  for (const TensorInfo& info : signature.optional_inputs()) print("optional input", to_string(info));
  for (const TensorInfo& info : signature.outputs()) print("output", to_string(info));
  for (const auto& [domain, version] : graph.opsets) {
    print("opset", fmt::format("{} {}", domain.empty() ? "ai.onnx" : domain, version));
  }
  print("graph", graph.about.graph_name);
  print("producer", graph.about.producer);
  print("domain", graph.about.domain);
  if (graph.about.version != 0) print("version", std::to_string(graph.about.version));
  print("description", graph.about.description);
  print("description", graph.about.graph_description);
  for (const auto& [key, value] : graph.metadata) print("metadata", fmt::format("{}: {}", key, value));
}

}  // namespace fusewright::cli
