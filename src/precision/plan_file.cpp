#include <algorithm>
#include <bit>
#include <charconv>
#include <cmath>
#include <limits>
#include <nlohmann/json.hpp>

#include "base/atomic_file.h"
#include "base/check.h"
#include "base/mapped_file.h"
#include "fusewright/precision_plan.h"

// Every later release must open what this writes. New keys need no new version, since readers skip those that they do
// not know; raise the version only for what an older reader would get wrong by skipping it.

namespace fusewright {
namespace {

constexpr std::string_view kFormat = "fusewright-plan";
constexpr int64_t kVersion = 2;
constexpr std::string_view kOwnMetric = "relative-l2";
constexpr size_t kShortDigits = 4;

/// A value in the file. Each accessor throws `Error`, saying where, if it holds anything else.
class Field {
 public:
  Field(const nlohmann::json& value, std::string place) : value_(value), place_(std::move(place)) {}

  std::optional<Field> find(const std::string& key) const {
    require(value_.is_object(), "an object");
    if (!value_.contains(key)) return std::nullopt;
    return Field(value_.at(key), place_of(key));
  }
  Field operator[](const std::string& key) const {
    const std::optional<Field> found = find(key);
    if (!found) fail("it is damaged: {} is missing", place_of(key));
    return *found;
  }
  std::vector<std::string> keys() const {
    require(value_.is_object(), "an object");
    std::vector<std::string> keys;
    for (const auto& member : value_.items()) keys.push_back(member.key());
    return keys;
  }
  std::vector<Field> elements() const {
    require(value_.is_array(), "a list");
    std::vector<Field> elements;
    for (const nlohmann::json& element : value_)
      elements.emplace_back(element, place_of(fmt::to_string(elements.size())));
    return elements;
  }

  std::string text() const {
    require(value_.is_string(), "a string");
    return value_.get<std::string>();
  }
  bool flag() const {
    require(value_.is_boolean(), "true or false");
    return value_.get<bool>();
  }
  float number() const {
    require(value_.is_number() && std::isfinite(value_.get<float>()), "a number");
    return value_.get<float>();
  }
  std::vector<float> short_numbers() const {
    constexpr std::string_view kExpected = "finite bfloat16 numbers of four hexadecimal digits each";
    const std::string digits = text();
    require(digits.size() % kShortDigits == 0, kExpected);
    std::vector<float> numbers;
    for (const char* next = digits.data(); next != digits.data() + digits.size(); next += kShortDigits) {
      uint32_t bits = 0;
      const char* const end = std::from_chars(next, next + kShortDigits, bits, 16).ptr;
      require(end == next + kShortDigits && std::isfinite(numbers.emplace_back(std::bit_cast<float>(bits << 16))),
              kExpected);
    }
    return numbers;
  }
  double amount() const {
    require(value_.is_number() && value_.get<double>() >= 0, "a number that is not negative");
    return value_.get<double>();
  }
  template <class Integer = int64_t>
  Integer count() const {
    require(value_.is_number_unsigned() && std::in_range<Integer>(value_.get<uint64_t>()), "a count");
    return value_.get<Integer>();
  }
  Precision precision() const {
    const std::string name = text();
    return in_context([&] { return "it is damaged: " + place_; }, [&] { return parse_precision(name); });
  }
  Shape shape() const {
    Shape shape;
    for (const Field& size : elements()) shape.push_back(size.count());
    return shape;
  }

  void require(bool holds, std::string_view expected) const {
    if (!holds) fail("it is damaged: {} must be {}", place_, expected);
  }

 private:
  std::string place_of(const std::string& key) const { return place_.empty() ? key : place_ + "." + key; }

  const nlohmann::json& value_;
  std::string place_;
};

PrecisionPlan::Check read_check(const Field& field) {
  PrecisionPlan::Check check{.tolerance = field["tolerance"].amount(),
                             .custom_metric = field["metric"].text() != kOwnMetric,
                             .error = field["error"].amount(),
                             .speed_up = field["speed_up"].amount(),
                             .samples = field["samples"].count(),
                             .held_out = field["held_out"].count(),
                             .instruction_set = field["instruction_set"].text(),
                             .threads = field["threads"].count<int>()};
  const Field inputs = field["inputs"];
  for (const std::string& name : inputs.keys()) {
    const Field input = inputs[name];
    const PrecisionPlan::Sizes sizes{input["least"].shape(), input["most"].shape()};
    input.require(std::ranges::equal(sizes.least, sizes.most, std::less_equal()), "a range of shapes of one rank");
    check.inputs.emplace(name, sizes);
  }
  for (const Field& warning : field["warnings"].elements()) check.warnings.push_back(warning.text());
  return check;
}

PrecisionPlan::Layer read_layer(const Field& field) {
  PrecisionPlan::Layer layer{field["precision"].precision()};
  if (const std::optional<Field> widened = field.find("widened")) layer.widened = widened->precision();
  if (const std::optional<Field> pinned = field.find("pinned")) layer.pinned = pinned->flag();
  return layer;
}

StatisticsByLayer read_statistics(const Field& field) {
  StatisticsByLayer statistics;
  for (const std::string& label : field.keys()) {
    const Field layer = field[label];
    InputStatistics& input = statistics[label] = {layer["low"].number(), layer["high"].number(),
                                                  layer["mean"].short_numbers(), layer["deviation"].short_numbers()};
    layer.require(input.low <= 0 && input.high >= 0, "a range that holds zero");
    layer.require(input.mean.size() == input.deviation.size(), "as many means as deviations");
  }
  return statistics;
}

nlohmann::json parse_json(std::string_view text) {
  try {
    return nlohmann::json::parse(text);
  } catch (const nlohmann::json::exception& error) {
    fail("it is damaged or is not JSON: {:.200}", error.what());
  }
}

PrecisionPlan read_plan(std::string_view text) {
  const nlohmann::json whole = parse_json(text);
  if (!whole.contains("format") || whole.at("format") != kFormat) fail("it is not a Fusewright plan");
  const Field root(whole, "");
  const int64_t version = root["version"].count();
  root["version"].require(version > 0, "at least 1");
  if (version > kVersion) {
    fail("its version {} is newer than this release reads ({}): upgrade Fusewright, or tune again", version, kVersion);
  }

  PrecisionPlan plan{.model_hash = root["model"]["hash"].text(), .other_layers = root["other_layers"].precision()};
  if (const std::optional<Field> check = root.find("check")) plan.check = read_check(*check);
  if (const std::optional<Field> statistics = root.find("statistics")) {
    plan.statistics = std::make_shared<StatisticsByLayer>(read_statistics(*statistics));
  }
  const Field layers = root["layers"];
  for (const std::string& label : layers.keys()) plan.layers.emplace(label, read_layer(layers[label]));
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
  whole["other_layers"] = name_of(other_layers);
  Json& listed = whole["layers"] = Json::object();
  for (const auto& [label, layer] : layers) listed[label] = to_json(layer);
  if (statistics) {
    for (const auto& [label, input] : *statistics) whole["statistics"][label] = to_json(input);
  }
  return whole.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

}  // namespace fusewright
