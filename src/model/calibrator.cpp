#include "model/calibrator.h"

#include <algorithm>
#include <array>

#include "base/atomic_file.h"
#include "calibration/calibration_table.h"
#include "calibration/input_collector.h"
#include "graph/content_hash.h"
#include "model/session.h"

namespace fusewright {
namespace {

std::filesystem::path table_file(const Graph& graph, const std::filesystem::path& path) {
  return std::filesystem::is_directory(path) ? path / (content_hash(graph) + ".table") : path;
}

PrecisionPlan static_plan(const Graph& graph, const CalibrationTable& table) {
  return {.model_hash = content_hash(graph),
          .other_layers = Precision::Int8Static,
          .statistics = std::make_shared<StatisticsByLayer>(table.ranges(graph))};
}

CalibrationTable make_table(const Graph& graph, const InputCollector& collector, CalibrationMethod method) {
  const std::map<std::string, float> limits = collector.limits(method);
  return limits.empty() ? CalibrationTable() : CalibrationTable::of_layers(graph, limits);
}

CalibrationTable required(CalibrationTable table) {
  if (table.scales.empty())
    fail("nothing is calibrated: no matmul or convolution with float weights has run on the native engine");
  return table;
}

}  // namespace

CalibrationMethod parse_calibration_method(std::string_view name) {
  constexpr auto kNames = std::to_array<std::string_view>({"min-max", "percentile", "entropy"});
  const auto* const found = std::ranges::find(kNames, name);
  if (found == kNames.end()) fail("unknown calibration method '{}': choose from {}", name, fmt::join(kNames, ", "));
  return static_cast<CalibrationMethod>(found - kNames.begin());
}

PrecisionPlan plan_from_table(const Graph& graph, const std::filesystem::path& path) {
  const std::filesystem::path file = table_file(graph, path);
  const MappedFile text(file);
  return in_context([&] { return fmt::format("cannot use the calibration table '{}'", file.string()); },
                    [&] { return static_plan(graph, CalibrationTable::parse(text.bytes())); });
}

Calibrator::Calibrator(Model model, CalibrationMethod method)
    : model_(std::move(model)),
      method_(method),
      collector_(std::make_shared<InputCollector>(true)),
      recording_(model_.session()->with_policy(PrecisionPolicy({.observer = collector_}))) {}

bool Calibrator::has_scales() const {
  return !make_table(model_.session()->graph(), *collector_, CalibrationMethod::MinMax).scales.empty();
}

Model Calibrator::calibrated() const {
  const Session& session = *model_.session();
  const PrecisionPlan plan = session.naming_source(
      [&] { return static_plan(session.graph(), required(make_table(session.graph(), *collector_, method_))); });
  return Model(session.with_policy({plan, session.lower_precisions()}));
}

void Calibrator::save(const std::filesystem::path& path) const {
  const Session& session = *model_.session();
  session.naming_source([&] {
    write_atomically(table_file(session.graph(), path),
                     required(make_table(session.graph(), *collector_, method_)).text(method_));
  });
}

}  // namespace fusewright
