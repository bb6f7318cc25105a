#include "model/plan_layers.h"

#include <set>

#include "base/check.h"
#include "ops/recurrent.h"

namespace fusewright {
namespace {

void collect_labels(const Node& node, std::set<std::string>& labels) {
  labels.insert(node.label());
  for (const Node& part : ops::expand_recurrent(node)) collect_labels(part, labels);
  for (const auto& [key, region] : node.regions()) {
    for (const Node& inner : region->nodes) collect_labels(inner, labels);
  }
}

}  // namespace

void require_known_layers(const Graph& graph, const PrecisionPlan& plan) {
  std::set<std::string> labels;
  for (const Node& node : graph.nodes) collect_labels(node, labels);
  const auto require_all = [&](const auto& by_label) {
    for (const auto& [label, entry] : by_label) {
      if (labels.contains(label)) continue;
      fail("the plan{} has a layer \"{}\", which is no node of the model",
           plan.source.empty() ? "" : " '" + plan.source + "'", label);
    }
  };
  require_all(plan.layers);
  if (plan.statistics) require_all(*plan.statistics);
}

}  // namespace fusewright
