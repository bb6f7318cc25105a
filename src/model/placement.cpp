#include "model/placement.h"

#include <fmt/format.h>

namespace fusewright {
namespace {

std::string counted(size_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string tabulate(std::span<const PlacedNode> nodes) {
  size_t engine_width = std::string_view("engine").size();
  size_t label_width = 0;
  for (const PlacedNode& placed : nodes) {
    engine_width = std::max(engine_width, placed.engine.size());
    label_width = std::max(label_width, placed.node->label().size());
  }
  const auto row = [&](auto cluster, std::string_view engine, std::string_view label, std::string_view reason) {
    return fmt::format("{:>7}  {:{}}  {:{}}  {}\n", cluster, engine, engine_width, label, label_width, reason);
  };
  std::string text = "\n" + row("cluster", "engine", "node", "reason");
  for (const auto& [node, engine, cluster, reason] : nodes)
    text +=
        row(cluster ? std::to_string(*cluster) : "-", engine, node->label(), reason.empty() ? "first choice" : reason);
  return text;
}

}  // namespace

std::vector<PlacedNode> placed_nodes(std::span<const std::shared_ptr<const flow::Binding>> bindings,
                                     std::span<const flow::Region::Step* const> host_steps) {
  std::vector<PlacedNode> nodes;
  int number = 0;
  for (const std::shared_ptr<const flow::Binding>& binding : bindings) {
    for (const auto& [engine, steps, reasons] : binding->variant->clusters()) {
      for (size_t index = 0; index < steps.size(); ++index) {
        nodes.push_back({binding->variant->region().steps()[steps[index]].node, std::string(engine), number,
                         reasons.empty() ? "" : reasons[index]});
      }
      ++number;
    }
  }
  for (const flow::Region::Step* const step : host_steps) {
    if (step->foreign != nullptr) {
      nodes.push_back({step->node, step->foreign->engine, std::nullopt, step->foreign->reason});
    } else {
      nodes.push_back({step->node, "host", std::nullopt, "Fusewright runs this op itself, between stages"});
    }
  }
  return nodes;
}

std::string describe_placement(std::span<const PlacedNode> nodes) {
  struct Share {
    size_t nodes = 0;
    std::set<int> clusters;
  };
  std::map<std::string_view, Share> shares;
  for (const PlacedNode& placed : nodes) {
    ++shares[placed.engine].nodes;
    if (placed.cluster) shares[placed.engine].clusters.insert(*placed.cluster);
  }
  std::string text;
  for (const auto& [engine, share] : shares) {
    text += fmt::format("placed   {} on {}{}\n", counted(share.nodes, "node"), engine,
                        share.clusters.empty() ? "" : ", in " + counted(share.clusters.size(), "cluster"));
  }
  const bool is_plain = std::ranges::all_of(
      nodes, [](const PlacedNode& placed) { return placed.reason.empty() || placed.engine == "host"; });
  return is_plain ? text : text + tabulate(nodes);
}

}  // namespace fusewright
