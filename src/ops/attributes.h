#pragma once

#include <initializer_list>
#include <utility>

#include "base/check.h"
#include "graph/graph.h"
#include "primitives/expressions.h"

namespace fusewright::ops {

/// The attributes of one node. It notes which of them an op asks for, so that one that the op does not know is refused
/// rather than ignored.
class Attributes {
 public:
  explicit Attributes(const Node& node) : node_(&node) {}

  const Node& node() const { return *node_; }

  /// Null if the attribute is absent.
  template <class T>
  const T* find(std::string_view name) {
    const Attribute* const attribute = use(name);
    if (attribute == nullptr) return nullptr;
    if (!std::holds_alternative<T>(*attribute)) fail("attribute '{}' has the wrong type", name);
    return &std::get<T>(*attribute);
  }
  template <class T>
  const T& required(std::string_view name) {
    const T* const value = find<T>(name);
    if (value == nullptr) fail("attribute '{}' is missing", name);
    return *value;
  }
  int64_t integer(std::string_view name, int64_t fallback) { return get(name, fallback); }
  float real(std::string_view name, float fallback) { return get(name, fallback); }
  Shape integers(std::string_view name, const Shape& fallback) { return get(name, fallback); }
  bool flag(std::string_view name, bool fallback = false) { return integer(name, fallback ? 1 : 0) != 0; }
  /// A required count, such as of groups or heads: from 1 to `kMaxCount`.
  int64_t count(std::string_view name);
  /// The attribute "axis", in [0, rank).
  int axis(int64_t fallback, int rank) { return checked_axis(integer("axis", fallback), rank); }
  /// An attribute that holds ONNX's number for an element type.
  DType type(std::string_view name, DType fallback);

  /// What a string attribute stands for. The first option is the default.
  template <class T>
  T choice(std::string_view name, std::initializer_list<std::pair<std::string_view, T>> options) {
    const auto* const text = find<std::string>(name);
    for (const auto& [option, meaning] : options) {
      if (text == nullptr || *text == option) return meaning;
    }
    fail_unsupported("{} '{}' is not supported", name, *text);
  }

  /// Accepts attributes that cannot change the result.
  void ignore(std::initializer_list<std::string_view> names);
  /// Throws `Error` for an attribute that was never asked for.
  void require_attributes_used() const;

  /// Keeps products of a few counts, strides or window sizes far from overflow.
  static constexpr int64_t kMaxCount = int64_t{1} << 24;

 private:
  const Attribute* use(std::string_view name);
  template <class T>
  T get(std::string_view name, const T& fallback) {
    const T* const value = find<T>(name);
    return value != nullptr ? *value : fallback;
  }

  const Node* node_;
  std::vector<const Attribute*> used_;
};

/// Throws `Error` unless `value` is from 1 to `Attributes::kMaxCount`.
int64_t checked_count(int64_t value, std::string_view role);

}  // namespace fusewright::ops
