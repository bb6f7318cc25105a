#include "model/engine_table.h"

#include <algorithm>
#include <array>

#include "base/check.h"
#include "base/fork.h"
#include "engines/native/gpu/gpu_engine.h"
#include "engines/native/native_engine.h"
#include "engines/openvino/openvino_engine.h"
#include "engines/reference/reference_engine.h"
#include "engines/xla/xla_engine.h"
#include "model/registry.h"

namespace fusewright {
namespace {

bool never(const EngineSettings& /*settings*/) { return false; }
bool is_on_gpu(const EngineSettings& settings) { return !settings.device.is_cpu(); }

std::string native_target(const EngineSettings& settings) {
  return settings.device.is_cpu() ? chosen_instruction_set() : native::gpu::architecture_name(settings);
}

/// An engine that takes primitives.
struct EngineEntry {
  std::string_view name;
  std::unique_ptr<Engine> (*make)(const EngineSettings& settings);
  std::string (*target)(const EngineSettings& settings);
  /// If so it is chosen only by name, and its first results are checked against the CPU.
  bool (*is_experimental)(const EngineSettings& settings) = never;
};

constexpr std::array kEngines{
    EngineEntry{"native", make_native_engine, native_target, is_on_gpu},
    EngineEntry{"reference", [](const EngineSettings& settings) { return make_reference_engine(settings.threads); },
                [](const EngineSettings&) { return std::string("float64 interpreter"); }},
    EngineEntry{"xla", make_xla_engine, xla_target, is_on_gpu},
};

const EngineEntry* find_entry(std::string_view name) {
  const auto* const found = std::ranges::find(kEngines, name, &EngineEntry::name);
  return found == kEngines.end() ? nullptr : found;
}

/// Those that take ONNX.
Registry<EngineDefinition>& registered_engines() {
  static auto& engines = *new Registry<EngineDefinition>({{"openvino", {make_openvino_engine}}});
  return engines;
}

EngineDefinition definition_of(const std::string& name) {
  std::optional<EngineDefinition> definition = registered_engines().find(name);
  if (!definition) fail("unknown engine '{}': choose from {}", name, fmt::join(engine_names(), ", "));
  return std::move(*definition);
}

void require_valid(const Clustering& limits) {
  if (limits.minimum_nodes < 1 || limits.maximum_nodes < limits.minimum_nodes) {
    fail("a cluster's minimum of nodes must be from 1 to its maximum, given {} and {}", limits.minimum_nodes,
         limits.maximum_nodes);
  }
  if (limits.max_iteration < -1) fail("the most iterations must be -1 or more, given {}", limits.max_iteration);
}

}  // namespace

void register_engine(const std::string& name, EngineDefinition definition) {
  if (find_entry(name) != nullptr || name == "auto") fail("the engine '{}' is built in", name);
  if (name.empty() || name.find_first_of("/,.= ") != std::string::npos) fail("'{}' cannot be an engine's name", name);
  registered_engines().set(name, std::move(definition));
}

std::vector<std::string> engine_names() {
  std::vector<std::string> names = registered_engines().names();
  for (auto place = names.begin(); const EngineEntry& entry : kEngines) place = names.emplace(place, entry.name) + 1;
  return names;
}

bool is_experimental(const std::string& engine, const EngineSettings& settings) {
  const EngineEntry* const entry = find_entry(engine);
  return entry != nullptr ? entry->is_experimental(settings) : definition_of(engine).is_experimental;
}

flow::Candidate make_candidate(const std::string& name, const Options& options, EngineSettings settings) {
  const ForkGuard guard;  // The table of targets is built on first use.
  if (const auto own = options.engine_options.find(name); own != options.engine_options.end())
    settings.options = own->second;
  flow::Candidate candidate{
      .name = name, .options = settings.options, .is_experimental = is_experimental(name, settings)};
  if (const EngineEntry* const entry = find_entry(name)) {
    candidate.engine = entry->make(settings);
    candidate.target = entry->target(settings);
  } else {
    candidate.onnx_engine =
        definition_of(name).make({settings.threads, settings.device, settings.architecture, settings.options});
    candidate.target = candidate.onnx_engine->target();
  }
  return candidate;
}

flow::Lineup make_lineup(const Options& options, const EngineSettings& settings) {
  const bool is_planned = options.plan && !options.plan->engines.empty();
  const std::vector<std::string>& names = is_planned ? options.plan->engines : options.engines;
  if (names.empty()) fail("the list of engines is empty");
  require_valid(options.clustering);
  for (const auto& [name, own] : options.engine_options) {
    if (find_entry(name) == nullptr) definition_of(name);
  }

  flow::Lineup lineup;
  if (is_planned) lineup.placement = options.plan->placement;
  std::vector<flow::Candidate>& candidates = lineup.candidates;
  const auto has = [&](std::string_view name) {
    return std::ranges::count(candidates, name, &flow::Candidate::name) > 0;
  };
  for (const std::string& name : names) {
    if (has(name)) continue;
    // After another engine, the native one is there to take the rest.
    const bool is_limited = name != "native" || candidates.empty();
    candidates.push_back(make_candidate(name, options, settings));
    if (is_limited) candidates.back().limits = options.clustering;
  }
  if (!options.fallback) return lineup;

  const auto add_native = [&](const EngineSettings& on_device) {
    candidates.emplace_back(make_candidate("native", options, on_device)).is_fallback = true;
  };
  if (!has("native")) add_native(settings);
  if (!settings.device.is_cpu()) {
    EngineSettings on_cpu = settings;
    on_cpu.device = {};
    on_cpu.architecture.reset();
    add_native(on_cpu);
    candidates.back().name = "native-cpu";
  }
  return lineup;
}

}  // namespace fusewright
