#include <algorithm>
#include <bit>
#include <charconv>
#include <cmath>
#include <limits>

#include "base/atomic_file.h"
#include "base/check.h"
#include "base/mapped_file.h"
#include "formats/json_field.h"
#include "fusewright/precision_plan.h"

// Every later release must open what this writes. New keys need no new version, since readers skip those that they do
// not know; raise the version only for what an older reader would get wrong by skipping it.

namespace fusewright {
namespace {

constexpr std::string_view kFormat = "fusewright-plan";
constexpr int64_t kVersion = 3;
constexpr std::string_view kOwnMetric = "relative-l2";
constexpr size_t kShortDigits = 4;

std::vector<float> read_short_numbers(const JsonField& field) {
  constexpr std::string_view kExpected = "finite bfloat16 numbers of four hexadecimal digits each";
  const std::string digits = field.text();
  field.require(digits.size() % kShortDigits == 0, kExpected);
  std::vector<float> numbers;
  for (const char* next = digits.data(); next != digits.data() + digits.size(); next += kShortDigits) {
    uint32_t bits = 0;
    const char* const end = std::from_chars(next, next + kShortDigits, bits, 16).ptr;
    field.require(end == next + kShortDigits && std::isfinite(numbers.emplace_back(std::bit_cast<float>(bits << 16))),
                  kExpected);
  }
  return numbers;
}

Precision read_precision(const JsonField& field) {
  const std::string name = field.text();
  return in_context([&] { return "it is damaged: " + field.place(); }, [&] { return parse_precision(name); });
}

PrecisionPlan::Check read_check(const JsonField& field) {
  PrecisionPlan::Check check{.tolerance = field["tolerance"].amount(),
                             .custom_metric = field["metric"].text() != kOwnMetric,
                             .error = field["error"].amount(),
                             .speed_up = field["speed_up"].amount(),
                             .samples = field["samples"].count(),
                             .held_out = field["held_out"].count(),
                             .instruction_set = field["instruction_set"].text(),
                             .threads = field["threads"].count<int>()};
  const JsonField inputs = field["inputs"];
  for (const std::string& name : inputs.keys()) {
    const JsonField input = inputs[name];
    const PrecisionPlan::Sizes sizes{input["least"].shape(), input["most"].shape()};
    input.require(std::ranges::equal(sizes.least, sizes.most, std::less_equal()), "a range of shapes of one rank");
    check.inputs.emplace(name, sizes);
  }
  for (const JsonField& warning : field["warnings"].elements()) check.warnings.push_back(warning.text());
  return check;
}

PrecisionPlan::Layer read_layer(const JsonField& field) {
  PrecisionPlan::Layer layer{read_precision(field["precision"])};
  if (const std::optional<JsonField> widened = field.find("widened")) layer.widened = read_precision(*widened);
  if (const std::optional<JsonField> pinned = field.find("pinned")) layer.pinned = pinned->flag();
  return layer;
}

StatisticsByLayer read_statistics(const JsonField& field) {
  StatisticsByLayer statistics;
  for (const std::string& label : field.keys()) {
    const JsonField layer = field[label];
    InputStatistics& input =
        statistics[label] = {layer["low"].number(), layer["high"].number(), read_short_numbers(layer["mean"]),
                             read_short_numbers(layer["deviation"])};
    layer.require(input.low <= 0 && input.high >= 0, "a range that holds zero");
    layer.require(input.mean.size() == input.deviation.size(), "as many means as deviations");
  }
  return statistics;
}

PrecisionPlan read_plan(std::string_view text) {
  const nlohmann::json whole = parse_json(text);
  if (!whole.contains("format") || whole.at("format") != kFormat) fail("it is not a Fusewright plan");
  const JsonField root(whole, "");
  const int64_t version = root["version"].count();
  root["version"].require(version > 0, "at least 1");
  if (version > kVersion) {
    fail("its version {} is newer than this release reads ({}): upgrade Fusewright, or tune again", version, kVersion);
  }

  PrecisionPlan plan{.model_hash = root["model"]["hash"].text(), .other_layers = read_precision(root["other_layers"])};
  if (const std::optional<JsonField> check = root.find("check")) plan.check = read_check(*check);
  if (const std::optional<JsonField> statistics = root.find("statistics")) {
    plan.statistics = std::make_shared<StatisticsByLayer>(read_statistics(*statistics));
  }
  const JsonField layers = root["layers"];
  for (const std::string& label : layers.keys()) plan.layers.emplace(label, read_layer(layers[label]));
  if (const std::optional<JsonField> engines = root.find("engines")) {
    for (const JsonField& engine : engines->elements()) plan.engines.push_back(engine.text());
  }
  if (const std::optional<JsonField> placement = root.find("placement")) {
    for (const std::string& label : placement->keys()) {
      const JsonField engine = (*placement)[label];
      engine.require(std::ranges::count(plan.engines, engine.text()) > 0, "one of the plan's engines");
      plan.placement.emplace(label, engine.text());
    }
  }
  return plan;
}

using Json = nlohmann::ordered_json;

Json to_json(const PrecisionPlan::Check& check) {
  Json inputs = Json::object();
  for (const auto& [name, sizes] : check.inputs) inputs[name] = {{"least", sizes.least}, {"most", sizes.most}};
  return {{"tolerance", check.tolerance},
          {"metric", check.custom_metric ? "custom" : kOwnMetric},
          {"error", check.error},
          {"speed_up", std::round(check.speed_up * 100) / 100},
          {"samples", check.samples},
          {"held_out", check.held_out},
          {"instruction_set", check.instruction_set},
          {"threads", check.threads},
          {"inputs", inputs},
          {"warnings", check.warnings}};
}

Json to_json(const InputStatistics& input) {
  const auto digits = [](const std::vector<float>& numbers) {
    std::string text;
    for (const float number : numbers) text += fmt::format("{:04x}", std::bit_cast<uint32_t>(number) >> 16);
    return text;
  };
  return {
      {"low", input.low}, {"high", input.high}, {"mean", digits(input.mean)}, {"deviation", digits(input.deviation)}};
}

Json to_json(const PrecisionPlan::Layer& layer) {
  Json object{{"precision", name_of(layer.precision)}};
  if (layer.widened != Precision::Float32) object["widened"] = name_of(layer.widened);
  if (layer.pinned) object["pinned"] = true;
  return object;
}

}  // namespace

PrecisionPlan PrecisionPlan::load(const std::filesystem::path& path) {
  const MappedFile file(path);
  PrecisionPlan plan = in_context([&] { return fmt::format("cannot read the plan '{}'", path.string()); },
                                  [&] { return read_plan(file.bytes()); });
  plan.source = path.string();
  return plan;
}

void PrecisionPlan::save(const std::filesystem::path& path) const { write_atomically(path, json()); }

PrecisionPlan PrecisionPlan::from_json(std::string_view text) { return read_plan(text); }

std::string PrecisionPlan::json() const {
  Json whole{{"format", kFormat}, {"version", kVersion}, {"model", {{"hash", model_hash}}}};
  if (check) whole["check"] = to_json(*check);
  if (!engines.empty()) whole["engines"] = engines;
  if (!placement.empty()) whole["placement"] = placement;
  whole["other_layers"] = name_of(other_layers);
  Json& listed = whole["layers"] = Json::object();
  for (const auto& [label, layer] : layers) listed[label] = to_json(layer);
  if (statistics) {
    for (const auto& [label, input] : *statistics) whole["statistics"][label] = to_json(input);
  }
  return whole.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

}  // namespace fusewright
