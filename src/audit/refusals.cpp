#include "audit/refusals.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

#include "base/terminal.h"
#include "graph/order.h"
#include "model/placement.h"
#include "model/session.h"
#include "ops/lower.h"

namespace fusewright::audit {
namespace {

/// Adds the node, or those in its regions, if there is no definition of it.
void add_unknown(const Graph& model, const Node& node, std::vector<Refusals::Entry>& unknown) {
  if (const std::optional<std::string> reason = ops::refusal(model, node)) {
    unknown.push_back({node.label(), node.op, *reason});
    return;
  }
  for (const auto& [key, region] : node.regions()) {
    for (const Node& inner : region->nodes) add_unknown(model, inner, unknown);
  }
}

/// The part of the model that no unknown op stands before. It notes the rest.
Graph known_part(const Graph& model, Refusals& refusals) {
  Graph part = model;
  part.nodes.clear();
  part.outputs.clear();
  part.assigned_inputs.clear();
  std::set<std::string_view> unknown;
  std::set<std::string_view> wanted;
  for (const Port& output : model.outputs) wanted.insert(output.name);
  for (const Node& node : model.nodes) {
    const size_t before = refusals.refused.size();
    add_unknown(model, node, refusals.refused);
    const std::vector<std::string_view> reads = values_read(node);
    const bool is_known = refusals.refused.size() == before;
    if (is_known && std::ranges::none_of(reads, [&](std::string_view name) { return unknown.contains(name); })) {
      part.nodes.push_back(node);
      continue;
    }
    refusals.unjudged += is_known ? 1 : 0;
    unknown.insert(node.outputs.begin(), node.outputs.end());
    wanted.insert(reads.begin(), reads.end());
  }
  for (const std::string_view name : wanted) {
    if (!unknown.contains(name)) part.outputs.push_back({std::string(name)});
  }
  return part;
}

void judge(const Graph& model, const AnyFeed& feed, const Options& options, Refusals& refusals) {
  Session session(refusals.engine, model, options);
  const Call call = session.signature().check(feed);
  flow::Observation run;
  run.add(session.prepare(call), {});
  if (!run.bindings()[0]->variant->stage().is_whole) run = session.observe(call);

  const std::string lead = refusals.engine + " declines it: ";
  std::set<const Node*> seen;
  for (const PlacedNode& placed : placed_nodes(run.bindings(), run.host_steps())) {
    if (!seen.insert(placed.node).second) continue;
    if (placed.engine == refusals.engine) {
      ++refusals.taken;
    } else if (placed.engine == "host" || placed.engine == "custom") {
      ++refusals.on_host;
    } else {
      refusals.refused.push_back({placed.node->label(), placed.node->op,
                                  placed.reason.substr(placed.reason.starts_with(lead) ? lead.size() : 0)});
    }
  }
}

std::string summary(const Refusals& refusals) {
  std::string text =
      fmt::format("{}: takes {} nodes, refuses {}", refusals.engine, refusals.taken, refusals.refused.size());
  if (refusals.on_host > 0) text += fmt::format("; {} run on the host, with any engine", refusals.on_host);
  if (refusals.unjudged > 0) text += fmt::format("; {} follow an unknown op, and were not judged", refusals.unjudged);
  return text;
}

}  // namespace

Refusals find_refusals(const Graph& model, const AnyFeed& feed, const std::string& engine, Options options) {
  options.engines = {engine};
  options.fallback = true;
  options.cache = false;
  const auto attempt = [&](const Graph& graph, Refusals refusals) {
    try {
      if (!graph.outputs.empty()) judge(graph, feed, options, refusals);
    } catch (const Unsupported& error) {
      refusals.obstacle = error.what();
    }
    return refusals;
  };
  Refusals whole = attempt(model, {engine});
  if (whole.obstacle.empty()) return whole;
  Refusals unknown{engine};
  const Graph part = known_part(model, unknown);
  return unknown.refused.empty() ? whole : attempt(part, std::move(unknown));
}

std::string to_text(std::span<const Refusals> engines) {
  std::string text;
  for (const Refusals& refusals : engines) {
    text += summary(refusals) + "\n";
    std::map<std::pair<std::string_view, std::string_view>, std::vector<std::string_view>> nodes;
    for (const auto& [node, op, reason] : refusals.refused) nodes[{op, reason}].push_back(node);
    for (const auto& [cause, labels] : nodes) {
      const std::string others = labels.size() > 1 ? fmt::format(" and {} more", labels.size() - 1) : "";
      text += printable(fmt::format("  {}{}: {}", labels[0], others, cause.second)) + "\n";
    }
    if (!refusals.obstacle.empty()) text += fmt::format("  not all was judged: {}\n", printable(refusals.obstacle));
  }
  return text;
}

std::string to_json(std::span<const Refusals> engines) {
  nlohmann::ordered_json whole = nlohmann::ordered_json::object();
  for (const auto& [engine, taken, on_host, unjudged, refused, obstacle] : engines) {
    nlohmann::ordered_json& own = whole[engine] = {
        {"taken", taken}, {"on_host", on_host}, {"unjudged", unjudged}, {"refused", nlohmann::ordered_json::array()}};
    for (const auto& [node, op, reason] : refused)
      own["refused"].push_back({{"node", node}, {"op", op}, {"reason", reason}});
    if (!obstacle.empty()) own["obstacle"] = obstacle;
  }
  return whole.dump(2, ' ', false, nlohmann::ordered_json::error_handler_t::replace) + "\n";
}

}  // namespace fusewright::audit
