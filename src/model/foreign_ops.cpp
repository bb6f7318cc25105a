#include "model/foreign_ops.h"

#include <numeric>
#include <set>
#include <utility>

#include "flow/clusters/stage_graph.h"
#include "flow/host/host_op.h"
#include "formats/onnx_writer.h"
#include "model/engine_table.h"
#include "model/registry.h"
#include "ops/lower.h"
#include "ops/table.h"

namespace fusewright {
namespace {

constexpr auto kFallbackEngine = "onnxruntime";

Registry<OpFactory>& custom_ops() {
  static auto& ops = *new Registry<OpFactory>();
  return ops;
}

std::string key_of(std::string_view domain, std::string_view op) { return fmt::format("{}\n{}", domain, op); }

/// Copies the outputs, which may be the function's to use again, or its inputs.
void call_function(const OpFunction& function, std::span<const Tensor* const> inputs, std::span<const size_t> outputs,
                   flow::HostCall& call) {
  const std::vector<Tensor> results = function(inputs);
  if (results.size() != outputs.size()) fail("it gave {} outputs, but the node has {}", results.size(), outputs.size());
  for (size_t index = 0; index < results.size(); ++index)
    call.give(outputs[index], flow::slot_of(flow::copy_of(results[index])));
}

flow::HostFunction custom_function(const Node& node, const OpFactory& make) {
  std::vector<size_t> outputs(node.outputs.size());
  std::iota(outputs.begin(), outputs.end(), 0);
  return [function = make(flow::plain_attributes(node)), outputs](flow::HostCall& call) {
    std::vector<const Tensor*> inputs(call.input_count());
    for (size_t index = 0; index < inputs.size(); ++index) {
      if (call.has_input(index)) inputs[index] = &call.tensor(index);
    }
    call_function(function, inputs, outputs, call);
  };
}

/// Gives a node to an engine as a model of its own, once for each set of types that its inputs have.
class LoneNode {
 public:
  LoneNode(const Graph& model, const Node& node, std::shared_ptr<OnnxEngine> engine)
      : model_(model), node_(node), engine_(std::move(engine)) {
    for (size_t index = 0; index < node.outputs.size(); ++index) {
      if (!node.outputs[index].empty()) outputs_.push_back(index);
    }
  }

  void run(flow::HostCall& call) {
    Graph alone;
    std::vector<const Tensor*> inputs;
    std::vector<DType> types;
    for (size_t index = 0; index < call.input_count(); ++index) {
      const std::string& name = node_.inputs[index];
      if (name.empty() || std::ranges::count(alone.inputs, name, &Port::name) > 0) continue;
      const Tensor& tensor = call.tensor(index);
      if (call.frame().region().variables()[call.step().inputs[index]].is_constant) {
        alone.constants.emplace(name, Constant{tensor});
        continue;
      }
      alone.inputs.push_back({name, tensor.type()});
      inputs.push_back(&tensor);
      types.push_back(tensor.type());
    }
    call_function(function_for(types, std::move(alone)), inputs, outputs_, call);
  }

  /// `alone` has the inputs and the constants.
  OpFunction open(Graph alone) const {
    alone.nodes = {node_};
    alone.opsets = model_.opsets;
    std::erase_if(alone.opsets, [&](const auto& opset) { return !opset.first.empty() && opset.first != node_.domain; });
    for (const size_t output : outputs_) alone.outputs.push_back({node_.outputs[output]});
    return engine_->open(write_onnx(alone));
  }

 private:
  const OpFunction& function_for(const std::vector<DType>& types, Graph alone) {
    {
      const std::scoped_lock lock(mutex_);
      if (const auto known = functions_.find(types); known != functions_.end()) return known->second;
    }
    OpFunction function = open(std::move(alone));
    const std::scoped_lock lock(mutex_);
    return functions_.try_emplace(types, std::move(function)).first->second;
  }

  const Graph& model_;
  const Node& node_;
  std::shared_ptr<OnnxEngine> engine_;
  std::vector<size_t> outputs_;
  ForkSafeMutex mutex_;
  std::map<std::vector<DType>, OpFunction> functions_;
};

/// The engines that may have an op that we lack. Thread-safe.
class Adopters {
 public:
  Adopters(const Graph& model, const flow::Lineup& lineup, const Options& options, const EngineSettings& settings)
      : model_(model),
        options_{.fallback = options.fallback, .engine_options = options.engine_options},
        settings_(settings) {
    for (const flow::Candidate& candidate : lineup.candidates) {
      if (candidate.onnx_engine)
        engines_.push_back({candidate.name, {std::shared_ptr<void>(), candidate.onnx_engine.get()}});
      options_.fallback &= candidate.name != kFallbackEngine;
    }
  }

  /// Null if none has it. If the types of the inputs are known, the engine must also accept the node with those.
  std::shared_ptr<const flow::ForeignOp> adopt(const Node& node, const std::string& reason,
                                               std::span<const Port> inputs) {
    const std::scoped_lock lock(mutex_);
    if (std::exchange(options_.fallback, false)) add_fallback();
    const auto opset = model_.opsets.find(node.domain);
    for (const auto& [name, engine] : engines_) {
      if (opset == model_.opsets.end() || !engine->defines(node.domain, node.op, opset->second)) continue;
      const auto alone = std::make_shared<LoneNode>(model_, node, engine);
      try {
        if (!inputs.empty()) alone->open({.inputs = {inputs.begin(), inputs.end()}});
      } catch (const Error&) {
        continue;  // Our own reason stands.
      }
      return std::make_shared<flow::ForeignOp>(flow::ForeignOp{name, "Fusewright cannot run it: " + reason,
                                                               [alone](flow::HostCall& call) { alone->run(call); }});
    }
    return nullptr;
  }

  /// The end of a message, if the fallback is missing.
  const std::string& advice() const { return advice_; }

 private:
  struct NamedEngine {
    std::string name;
    std::shared_ptr<OnnxEngine> engine;
  };

  void add_fallback() {
    if (std::ranges::count(engine_names(), kFallbackEngine) == 0) return;
    try {
      engines_.push_back({kFallbackEngine, make_candidate(kFallbackEngine, options_, settings_).onnx_engine});
    } catch (const Error& missing) {
      advice_ = fmt::format("; there is no fallback, since {}", missing.what());
    }
  }

  const Graph& model_;
  Options options_;
  const EngineSettings& settings_;
  std::mutex mutex_;  // Taken only while a model is loaded or compiled, which a fork waits for.
  std::vector<NamedEngine> engines_;
  std::string advice_;
};

/// Calls `visit(node, place, reason)` for each node, in regions too, that we have no definition of.
template <class Visit>
void for_each_unknown(const Graph& model, const Graph& graph, const std::string& place, const Visit& visit) {
  for (const Node& node : graph.nodes) {
    if (const std::optional<std::string> reason = ops::refusal(model, node)) {
      visit(node, place, *reason);
      continue;
    }
    for (const auto& [key, region] : node.regions())
      for_each_unknown(model, *region, fmt::format("{}{}: {}: ", place, node.label(), key), visit);
  }
}

/// Null if there is none.
std::shared_ptr<const flow::ForeignOp> custom_op(const Node& node) {
  const std::optional<OpFactory> make = custom_ops().find(key_of(node.domain, node.op));
  if (!make) return nullptr;
  const auto function = in_context([&] { return node.label(); }, [&] { return custom_function(node, *make); });
  return std::make_shared<flow::ForeignOp>(flow::ForeignOp{"custom", "the op is registered", function});
}

}  // namespace

void register_op(const std::string& domain, const std::string& op, OpFactory make) {
  if (ops::find_op(domain, op) != nullptr) fail("the op {} is built in: give yours a domain of its own", op);
  custom_ops().set(key_of(domain, op), std::move(make));
}

flow::ForeignOps find_foreign_ops(const Graph& model, const flow::Lineup& lineup, const Options& options,
                                  const EngineSettings& settings) {
  const ForkGuard guard;  // The table of ops is built on first use.
  constexpr size_t kMostListed = 8;
  const auto adopters = std::make_shared<Adopters>(model, lineup, options, settings);
  flow::ForeignOps found{.adopt = std::bind_front(&Adopters::adopt, adopters)};
  std::set<std::string_view> refused_ops;
  std::vector<std::string> refusals;
  for_each_unknown(model, model, "", [&](const Node& node, const std::string& place, const std::string& reason) {
    std::shared_ptr<const flow::ForeignOp>& op = found.by_node[&node] = custom_op(node);
    if (!op) op = adopters->adopt(node, reason, {});
    if (!op && refused_ops.insert(node.op).second && refusals.size() < kMostListed)
      refusals.push_back(fmt::format("{}{}: {}", place, node.label(), reason));
  });
  if (!refusals.empty()) fail_unsupported("{}{}", fmt::join(refusals, "; "), adopters->advice());
  return found;
}

}  // namespace fusewright
