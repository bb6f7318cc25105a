#include "check/rounding.h"

#include <algorithm>
#include <cmath>

#include "base/numbers.h"
#include "base/text.h"
#include "check/measures.h"
#include "graph/element_type.h"

namespace fusewright::checking {
namespace {

constexpr double kCoarsest = 0.3;
/// Codes that lie on a tie may go either way.
constexpr double kOfQuantiser = 4e-2;
/// So may indices and comparisons.
constexpr double kShareOfTies = 2e-2;

/// Ten times the usual error of a layer, as docs/precision.md gives it for the coarsest of each kind; five times for
/// static int8.
double of_layer(Precision precision) {
  switch (precision) {
    case Precision::Float32:
      return 0;
    case Precision::Int16Weights:
    case Precision::Int16:
    case Precision::Int16Fine:
    case Precision::Float16:
    case Precision::TensorFloat32:
      return 2e-3;
    case Precision::BFloat16:
    case Precision::BFloat16Weights:
      return 2e-2;
    default:
      return 0.1;
  }
}

double of_type(std::optional<DType> type) {
  if (type == DType::Float16) return 2e-3;
  return type == DType::BFloat16 ? 2e-2 : 0;
}

std::optional<DType> type_cast_to(const Node& node) {
  const auto to = node.attributes.find("to");
  if (node.op != "Cast" || to == node.attributes.end() || !std::holds_alternative<int64_t>(to->second))
    return std::nullopt;
  return find_element_type(std::get<int64_t>(to->second));
}

bool is_recurrent(const Node& node) { return node.op == "LSTM" || node.op == "GRU" || node.op == "RNN"; }

}  // namespace

Rounding::Rounding(const Graph& model, const PrecisionByLayer& layers) : layers_(layers) {
  const auto note = [&](std::optional<DType> type) {
    of_floats_ = std::max(of_floats_, of_type(type));
    has_float16_ |= type == DType::Float16;
  };
  for (const Port& port : model.inputs) note(port.type);
  for (const Port& port : model.outputs) note(port.type);
  for (const auto& [name, constant] : model.constants) note(constant.tensor.type());
  for (const Node& outer : model.nodes) for_each_inside(outer, [&](const Node& node) { note(type_cast_to(node)); });
}

double Rounding::of(const Node& node) const {
  const DType type = type_cast_to(node).value_or(DType::Float32);
  double error = is_quantiser(node) || (is_float(type) && is_storage_type(type)) ? kOfQuantiser : of_floats_;
  if (const auto layer = layers_.find(node.label()); layer != layers_.end())
    error = std::max(error, of_layer(layer->second));
  if (!is_recurrent(node)) return error;
  // Its layers go by the names of its parts.
  for (const auto& [label, precision] : layers_) error = std::max(error, of_layer(precision));
  return error;
}

double Rounding::of(const Wiring& wiring, std::span<const int> nodes) const {
  double error = 0;
  for (const int index : nodes)
    for_each_inside(wiring.node(index), [&](const Node& node) { error = std::hypot(error, of(node)); });
  return std::clamp(error, kFine, kCoarsest);
}

double Rounding::bound(const Wiring& wiring, const Piece& piece, const Values& inputs, const AnyValue& result) const {
  const double error = of(wiring, wiring.data_nodes(piece));
  if (!is_discrete(result)) return error;
  const auto is_exact = [&](const std::string& name) { return is_discrete(inputs.at(name)); };
  const auto multiplies = [&](int node) { return is_layer(wiring.node(node)); };
  if (std::ranges::all_of(piece.inputs, is_exact) && std::ranges::none_of(piece.nodes, multiplies)) return 0;
  return std::max(error, kShareOfTies);
}

bool is_quantiser(const Node& node) {
  return contains(node.op, "Quantize") || node.op.starts_with("QLinear") || node.op == "QGemm";
}

}  // namespace fusewright::checking
