#pragma once

#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "fusewright/tensor.h"

namespace fusewright {

/// Throws `Error`, saying where, if the text is not JSON.
nlohmann::json parse_json(std::string_view text);

/// A value in a JSON file. Each accessor throws `Error`, saying where, if it holds anything else.
class JsonField {
 public:
  /// `place` is the keys that lead to it, joined by dots.
  JsonField(const nlohmann::json& value, std::string place) : value_(&value), place_(std::move(place)) {}

  const nlohmann::json& value() const { return *value_; }
  const std::string& place() const { return place_; }

  std::optional<JsonField> find(const std::string& key) const;
  JsonField operator[](const std::string& key) const;
  std::vector<std::string> keys() const;
  std::vector<JsonField> elements() const;

  std::string text() const;
  bool flag() const;
  /// Finite.
  float number() const;
  /// Not negative.
  double amount() const;
  int64_t integer() const;
  template <class Integer = int64_t>
  Integer count() const {
    require(value_->is_number_unsigned() && std::in_range<Integer>(value_->get<uint64_t>()), "a count");
    return value_->get<Integer>();
  }
  Shape shape() const;

  void require(bool holds, std::string_view expected) const;

 private:
  std::string place_of(const std::string& key) const { return place_.empty() ? key : place_ + "." + key; }

  const nlohmann::json* value_;
  std::string place_;
};

}  // namespace fusewright
