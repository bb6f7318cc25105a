#include "calibration/calibration_table.h"

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <cmath>
#include <functional>
#include <unordered_map>

#include "base/check.h"

namespace fusewright {
namespace {

constexpr std::string_view kHeaderStart = "TRT-";
/// The release of TensorRT whose tables ours are like.
constexpr std::string_view kVersion = "8400";
constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
constexpr std::string_view kSpaces = " \t\r";
/// Their first input is the one that meets the weights, which are their second.
constexpr auto kLayerOps = std::to_array<std::string_view>(
    {"Conv", "ConvTranspose", "FusedConv", "FusedGemm", "FusedMatMul", "Gemm", "MatMul"});

void for_each_graph(const Graph& graph, const std::function<void(const Graph&)>& visit) {
  visit(graph);
  for (const Node& node : graph.nodes) {
    for (const auto& [key, region] : node.regions()) for_each_graph(*region, visit);
  }
}

/// Visits the layers in regions too, unless their input has a name that several regions define.
void for_each_layer(const Graph& model, const std::function<void(const Node&)>& visit) {
  std::unordered_map<std::string_view, int> definitions;
  for_each_graph(model, [&](const Graph& graph) {
    for (const Port& input : graph.inputs) ++definitions[input.name];
    for (const Node& node : graph.nodes) {
      for (const std::string& output : node.outputs) ++definitions[output];
    }
  });
  for_each_graph(model, [&](const Graph& graph) {
    for (const Node& node : graph.nodes) {
      if (node.inputs.size() > 1 && std::ranges::count(kLayerOps, node.op) > 0 && definitions[node.inputs[0]] < 2)
        visit(node);
    }
  });
}

/// Whether the layer surely has weights, and lies outside all regions.
bool is_always_run(const Graph& graph, const Node& layer) {
  const bool is_outermost =
      std::less_equal()(graph.nodes.data(), &layer) && std::less_equal()(&layer, &graph.nodes.back());
  return is_outermost && !graph.constants.contains(layer.inputs[0]) && graph.constants.contains(layer.inputs[1]);
}

std::string_view trimmed(std::string_view text) {
  text.remove_prefix(std::min(text.size(), text.find_first_not_of(kSpaces)));
  return text.substr(0, text.find_last_not_of(kSpaces) + 1);
}

float parse_scale(std::string_view digits) {
  uint32_t bits = 0;
  const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), bits, 16);
  if (error != std::errc() || end != digits.data() + digits.size())
    fail("'{:.40}' is not a float32 in hexadecimal", digits);
  const auto scale = std::bit_cast<float>(bits);
  // Fewer digits, such as a line cut short, give a number that no calibration does.
  if (bits != 0 &&
      (!std::isnormal(scale) || scale < 0 || !std::isfinite(scale * INT8_MAX) || digits.size() != 2 * sizeof bits)) {
    fail("'{}' stands for {}, which is no scale", digits, scale);
  }
  return scale;
}

}  // namespace

CalibrationTable CalibrationTable::parse(std::string_view text) {
  if (text.starts_with(kByteOrderMark)) text.remove_prefix(kByteOrderMark.size());
  if (text.find('\0') != std::string_view::npos) fail("it is binary or UTF-16, not UTF-8 text");
  CalibrationTable table;
  bool has_header = false;
  for (int64_t number = 1; !text.empty(); ++number) {
    const std::string_view line = text.substr(0, text.find_first_of("\r\n"));
    text.remove_prefix(std::min(text.size(), line.size() + (text.substr(line.size()).starts_with("\r\n") ? 2 : 1)));
    if (trimmed(line).empty()) continue;
    if (!std::exchange(has_header, true)) {
      if (!trimmed(line).starts_with(kHeaderStart))
        fail("its first line must be such as 'TRT-8400-EntropyCalibration2'");
      continue;
    }
    const auto read_entry = [&] {
      const size_t colon = line.rfind(':');
      if (colon == std::string_view::npos) fail("it must be a tensor's name, a colon and a scale");
      const float scale = parse_scale(trimmed(line.substr(colon + 1)));
      const auto [entry, added] = table.scales.emplace(line.substr(0, colon), scale);
      if (entry->second != scale) fail("'{}' is given twice, with different scales", entry->first);
    };
    in_context([&] { return fmt::format("line {}", number); }, read_entry);
  }
  if (table.scales.empty()) fail("it lists no tensor");
  return table;
}

CalibrationTable CalibrationTable::of_layers(const Graph& graph, const std::map<std::string, float>& limits) {
  CalibrationTable table;
  for_each_layer(graph, [&](const Node& layer) {
    const auto limit = limits.find(layer.label());
    if (limit == limits.end() && !is_always_run(graph, layer)) return;
    constexpr float kLeastScale = 0x1p-90F;
    float& scale = table.scales[layer.inputs[0]];
    if (limit != limits.end() && limit->second > 0) scale = std::max({scale, limit->second / INT8_MAX, kLeastScale});
  });
  return table;
}

std::string CalibrationTable::text(CalibrationMethod method) const {
  constexpr std::array kAlgorithms{"MinMaxCalibration", "LegacyCalibration", "EntropyCalibration2"};
  std::string text = fmt::format("{}{}-{}\n", kHeaderStart, kVersion, kAlgorithms.at(static_cast<size_t>(method)));
  for (const auto& [name, scale] : scales) {
    if (name.find_first_of("\r\n") != std::string::npos)
      fail("the name of tensor '{}' has a line break, which a table cannot hold", name);
    text += fmt::format("{}: {:08x}\n", name, std::bit_cast<uint32_t>(scale));
  }
  return text;
}

StatisticsByLayer CalibrationTable::ranges(const Graph& graph) const {
  StatisticsByLayer ranges;
  for_each_layer(graph, [&](const Node& layer) {
    if (const auto found = scales.find(layer.inputs[0]); found != scales.end()) {
      ranges[layer.label()] = {-found->second * INT8_MAX, found->second * INT8_MAX};
    } else if (is_always_run(graph, layer)) {
      fail("it lacks tensor '{}', the input of {}", layer.inputs[0], layer.label());
    }
  });
  if (ranges.empty()) fail("it lists the input of none of the model's matmuls and convolutions");
  return ranges;
}

}  // namespace fusewright
