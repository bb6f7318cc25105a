#include "formats/json_field.h"

#include <cmath>

#include "base/check.h"

namespace fusewright {

nlohmann::json parse_json(std::string_view text) {
  try {
    return nlohmann::json::parse(text);
  } catch (const nlohmann::json::exception& error) {
    fail("it is damaged or is not JSON: {:.200}", error.what());
  }
}

std::optional<JsonField> JsonField::find(const std::string& key) const {
  require(value_->is_object(), "an object");
  if (!value_->contains(key)) return std::nullopt;
  return JsonField(value_->at(key), place_of(key));
}

JsonField JsonField::operator[](const std::string& key) const {
  const std::optional<JsonField> found = find(key);
  if (!found) fail("it is damaged: {} is missing", place_of(key));
  return *found;
}

std::vector<std::string> JsonField::keys() const {
  require(value_->is_object(), "an object");
  std::vector<std::string> keys;
  for (const auto& member : value_->items()) keys.push_back(member.key());
  return keys;
}

std::vector<JsonField> JsonField::elements() const {
  require(value_->is_array(), "a list");
  std::vector<JsonField> elements;
  for (const nlohmann::json& element : *value_)
    elements.emplace_back(element, place_of(fmt::to_string(elements.size())));
  return elements;
}

std::string JsonField::text() const {
  require(value_->is_string(), "a string");
  return value_->get<std::string>();
}

bool JsonField::flag() const {
  require(value_->is_boolean(), "true or false");
  return value_->get<bool>();
}

float JsonField::number() const {
  require(value_->is_number() && std::isfinite(value_->get<float>()), "a number");
  return value_->get<float>();
}

double JsonField::amount() const {
  require(value_->is_number() && value_->get<double>() >= 0, "a number that is not negative");
  return value_->get<double>();
}

int64_t JsonField::integer() const {
  require(value_->is_number_unsigned() ? std::in_range<int64_t>(value_->get<uint64_t>()) : value_->is_number_integer(),
          "an integer");
  return value_->get<int64_t>();
}

Shape JsonField::shape() const {
  Shape shape;
  for (const JsonField& size : elements()) shape.push_back(size.count());
  return shape;
}

void JsonField::require(bool holds, std::string_view expected) const {
  if (!holds) fail("it is damaged: {} must be {}", place_.empty() ? "the whole" : place_, expected);
}

}  // namespace fusewright
