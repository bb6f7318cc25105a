#include "model/engine_table.h"

#include <algorithm>
#include <array>
#include <set>

#include "base/check.h"
#include "base/fork.h"
#include "engines/native/native_engine.h"
#include "engines/reference/reference_engine.h"
#include "ops/lower.h"

namespace fusewright {
namespace {

struct EngineEntry {
  std::string_view name;
  std::unique_ptr<Engine> (*make)(const EngineSettings& settings);
  std::string (*target)();
};

constexpr std::array kEngines{
    EngineEntry{"native", make_native_engine, chosen_instruction_set},
    EngineEntry{"reference", [](const EngineSettings& settings) { return make_reference_engine(settings.threads); },
                [] { return std::string("float64 interpreter"); }},
};

const EngineEntry& entry_named(std::string_view name) {
  const auto found = std::ranges::find(kEngines, name, &EngineEntry::name);
  if (found != kEngines.end()) return *found;
  std::array<std::string_view, kEngines.size()> known;
  std::ranges::transform(kEngines, known.begin(), &EngineEntry::name);
  fail("unknown engine '{}': choose from {}", name, fmt::join(known, ", "));
}

/// The first refused node of each op, so that one error tells all that is missing. Empty if no node is refused.
template <class Refusal>
std::string list_refusals(const Graph& graph, const Refusal& refusal) {
  constexpr size_t kMostListed = 8;
  std::set<std::string_view> listed;
  std::vector<std::string> reasons;
  for (const Node& node : graph.nodes) {
    const std::optional<std::string> reason = refusal(node);
    if (reason && listed.insert(node.op).second) reasons.push_back(fmt::format("{}: {}", node.label(), *reason));
    if (reasons.size() == kMostListed) break;
  }
  return fmt::to_string(fmt::join(reasons, "; "));
}

}  // namespace

ChosenEngine choose_engine(const Graph& graph, std::span<const std::string> names, const EngineSettings& settings) {
  const ForkGuard guard;  // The tables of ops and targets are built on first use.
  if (names.empty()) fail("the list of engines is empty");
  std::vector<const EngineEntry*> entries;
  for (const std::string& name : names) entries.push_back(&entry_named(name));

  const std::string unknown = list_refusals(graph, [&](const Node& node) { return ops::refusal(graph, node); });
  if (!unknown.empty()) throw Unsupported(unknown);

  std::vector<std::string> refusals;
  for (const EngineEntry* const entry : entries) {
    std::unique_ptr<Engine> engine = entry->make(settings);
    const std::string refused = list_refusals(graph, [&](const Node& node) { return engine->refusal(graph, node); });
    if (refused.empty()) return {std::move(engine), entry->name, entry->target()};
    refusals.push_back(fmt::format("engine '{}' cannot run {}", entry->name, refused));
  }
  fail("{}", fmt::join(refusals, "; "));
}

}  // namespace fusewright
