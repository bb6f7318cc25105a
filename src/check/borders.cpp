#include "check/borders.h"

#include "flow/stand_in_scope.h"
#include "fusewright/device.h"
#include "primitives/array.h"

namespace fusewright::checking {
namespace {

AnyValue on_cpu(AnyValue value) {
  const auto bring = [](Tensor& tensor) {
    if (!tensor.device().is_cpu()) tensor = copy_to({}, tensor);
  };
  if (auto* const tensor = std::get_if<Tensor>(&value)) bring(*tensor);
  if (auto* const items = std::get_if<std::vector<Tensor>>(&value)) std::ranges::for_each(*items, bring);
  return value;
}

}  // namespace

std::vector<AnyValue> BorderWatch::run(Session& session, const Values& feed) {
  const flow::StandInScope scope([this](const flow::TakenCall& call) {
    stand_ins_.try_emplace(call.engine, call.reason);
    for (const std::string& label : call.nodes) {
      if (const auto known = engines_.find(label); known != engines_.end() && known->second == call.engine)
        known->second = "native";
    }
  });
  std::vector<AnyValue> outputs;
  for (const flow::Slot& slot : session.watch(session.signature().check(feed), *this))
    outputs.push_back(on_cpu(value_of(slot)));
  return outputs;
}

const std::string& BorderWatch::engine_of(const Node& node) const {
  const auto found = engines_.find(node.label());
  return found == engines_.end() ? host_ : found->second;
}

void BorderWatch::begin_stage(const flow::Variant& variant) {
  if (!variants_.insert(variant.shared_from_this()).second) return;
  for (const auto& [label, precision] : variant.layers()) {
    if (precision != Precision::Float32) layers_[label] = precision;
  }
  for (const flow::PlacedCluster& cluster : variant.clusters()) {
    for (const int step : cluster.steps) engines_[variant.region().steps()[step].node->label()] = cluster.engine;
  }
}

void BorderWatch::see(const std::string& kernel, std::span<const Value> values) {
  Values named;
  for (const auto& [name, slot] : values) named.emplace(name, on_cpu(value_of(slot)));
  // The runs that this leads to have the same labels, but are not the plan's.
  const flow::StandInScope scope(
      [this](const flow::TakenCall& call) { stand_ins_.try_emplace(call.engine, call.reason); });
  take(kernel, std::move(named));
}

Values on_cpu(Values feed) {
  for (auto& [name, value] : feed) value = on_cpu(std::move(value));
  return feed;
}

Tensor converted(const Tensor& tensor, DType type) {
  Team alone(1);
  return prim::Array(tensor).dense(type, tensor.shape(), alone);
}

}  // namespace fusewright::checking
