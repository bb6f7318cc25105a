#include "flow/clusters/verdicts.h"

#include "base/check.h"
#include "base/number_formats.h"
#include "ops/recurrent.h"

namespace fusewright::flow {
namespace {

/// Why no engine that takes ONNX gets the step.
std::optional<std::string> onnx_refusal(const StageGraph& graph, int index) {
  const Region::Step& step = graph.step(index);
  if (step.has_regions) return "it holds a graph";
  if (ops::find_recurrent_part(*step.node) != nullptr) return "it is a part of a loop";
  for (const prim::Value value : graph.instructions(index)) {
    const auto* const input = value.instruction().as<prim::Input>();
    if (input != nullptr && graph.stage().inputs[input->index].random_node != nullptr)
      return "it would draw other random numbers";
    if (graph.is_data(value) && bits_of(value.type()) < 8)
      return fmt::format("it would pack {}", name_of(value.type()));
  }
  return std::nullopt;
}

}  // namespace

std::optional<std::string> refusal(const Candidate& candidate, const StageGraph& graph, int step) {
  if (candidate.onnx_engine) {
    std::optional<std::string> reason = onnx_refusal(graph, step);
    return reason ? reason : candidate.onnx_engine->refusal(graph.describe_node(step));
  }
  for (const prim::Value value : graph.instructions(step)) {
    if (std::optional<std::string> reason = candidate.engine->instruction_refusal(value.instruction())) return reason;
  }
  return std::nullopt;
}

Verdicts::Verdicts(const Lineup& lineup, const StageGraph& graph) : lineup_(lineup), graph_(graph) {
  for (const int step : graph.live_steps()) {
    for (const Candidate& candidate : lineup.candidates) refusals_[step].push_back(refusal(candidate, graph, step));
  }
}

std::optional<int> Verdicts::planned(int step) const {
  if (lineup_.placement.empty()) return std::nullopt;
  const auto name = lineup_.placement.find(graph_.step(step).node->label());
  for (int engine = 0; name != lineup_.placement.end() && engine < std::ssize(lineup_.candidates); ++engine) {
    if (lineup_.candidates[engine].name == name->second && !refusals_.at(step)[engine]) return engine;
  }
  return std::nullopt;
}

std::vector<int> Verdicts::takers(int step) const {
  if (const std::optional<int> engine = planned(step)) return {*engine};
  std::vector<int> engines;
  for (int engine = 0; engine < std::ssize(lineup_.candidates); ++engine) {
    if (!refusals_.at(step)[engine]) engines.push_back(engine);
  }
  if (engines.empty()) {
    fail_unsupported("{}: no engine takes it: {}", graph_.step(step).node->label(),
                     reason(step, static_cast<int>(lineup_.candidates.size())));
  }
  return engines;
}

std::vector<partition::Cluster> Verdicts::clusters() const {
  std::vector<int> steps;
  std::vector<partition::Node> nodes;
  for (const auto& [step, refusals] : refusals_) {
    partition::Node& node = nodes.emplace_back(partition::Node{.engines = takers(step)});
    for (const int variable : graph_.reads(step)) {
      if (!graph_.is_data(variable) || graph_.producer(variable) == Region::kNone) continue;
      node.producers.push_back(
          static_cast<int>(std::ranges::lower_bound(steps, graph_.producer(variable)) - steps.begin()));
    }
    steps.push_back(step);
  }
  std::vector<Clustering> limits(lineup_.candidates.size());
  std::ranges::transform(lineup_.candidates, limits.begin(), &Candidate::limits);
  std::vector<partition::Cluster> clusters = partition::partition(nodes, limits);
  for (partition::Cluster& cluster : clusters) {
    for (int& node : cluster.nodes) node = steps[node];
  }
  return clusters;
}

std::string Verdicts::reason(int step, int engine) const {
  if (planned(step)) return "the plan puts it there";
  std::vector<std::string> parts;
  for (int earlier = 0; earlier < engine; ++earlier) {
    const Candidate& candidate = lineup_.candidates[earlier];
    const std::optional<std::string>& refusal = refusals_.at(step)[earlier];
    parts.push_back(refusal ? fmt::format("{} declines it: {}", candidate.name, *refusal)
                            : fmt::format("its cluster on {} would have fewer than {} nodes", candidate.name,
                                          candidate.limits.minimum_nodes));
  }
  return fmt::to_string(fmt::join(parts, "; "));
}

}  // namespace fusewright::flow
