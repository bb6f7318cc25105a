#include "model/explain_page.h"

#include <nlohmann/json.hpp>

#include "formats/web_page.h"
#include "model/placement.h"

namespace fusewright {
namespace {

using nlohmann::json;

constexpr std::string_view kPage =
#include "explain_page.inc"
    ;

json describe_nodes(std::span<const PlacedNode> nodes, const PrecisionByLayer& layers) {
  std::unordered_map<std::string_view, size_t> producers;
  for (size_t index = 0; index < nodes.size(); ++index) {
    for (const std::string& output : nodes[index].node->outputs) producers.emplace(output, index);
  }
  producers.erase("");
  json described = json::array();
  for (const auto& [node, engine, cluster, reason] : nodes) {
    std::set<size_t> read;
    for (const std::string& input : node->inputs) {
      if (const auto producer = producers.find(input); producer != producers.end()) read.insert(producer->second);
    }
    const auto layer = layers.find(node->label());
    described.push_back({{"label", node->label()},
                         {"op", node->op},
                         {"engine", engine},
                         {"cluster", cluster ? json(*cluster) : json()},
                         {"reason", reason},
                         {"precision", name_of(layer == layers.end() ? Precision::Float32 : layer->second)},
                         {"producers", read}});
  }
  return described;
}

json describe_kernels(const Explanation& explanation, std::span<const PlacedNode> nodes) {
  std::unordered_map<std::string, size_t> by_label;
  for (size_t index = 0; index < nodes.size(); ++index) by_label.emplace(nodes[index].node->label(), index);
  json described = json::array();
  for (const KernelProfile& kernel : explanation.kernels) {
    std::vector<size_t> members;
    for (const std::string& label : kernel.nodes) {
      if (const auto member = by_label.find(label); member != by_label.end()) members.push_back(member->second);
    }
    described.push_back({{"description", kernel.description},
                         {"seconds", kernel.seconds},
                         {"floor", floor_seconds(kernel, explanation.limits)},
                         {"nodes", members}});
  }
  return described;
}

}  // namespace

std::string explain_page(const Session& session, const Explanation& explanation) {
  const flow::Observation& run = explanation.run;
  const std::vector<PlacedNode> nodes = placed_nodes(run.bindings(), run.host_steps());
  const json report{{"model", session.source()},
                    {"engines", session.engine_description()},
                    {"nodes", describe_nodes(nodes, run.layers())},
                    {"kernels", describe_kernels(explanation, nodes)}};
  return fill_page(kPage, report);
}

}  // namespace fusewright
