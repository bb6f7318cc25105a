#pragma once

#include <algorithm>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "base/constant.h"

namespace fusewright {

struct Graph;

/// Of the ops that ONNX has no form for.
constexpr auto kOwnDomain = "fusewright";

/// A declared axis: a fixed size, or free. Names are only labels: two axes of one name may differ.
struct DeclaredAxis {
  std::optional<int64_t> size;
  std::string name;
};

/// What a file declares of an input or output, or in an attribute that holds a type.
struct Port {
  std::string name;
  std::optional<DType> type;                       ///< Always present for a top-level input.
  std::optional<std::vector<DeclaredAxis>> shape;  ///< Absent if even the rank is unknown.
  bool is_sequence = false;                        ///< Of tensors, each with that type and shape.
  bool is_optional = false;                        ///< The tensor or sequence may be absent.
};

/// What a model says of itself. None of it affects results.
struct ModelDescription {
  std::string producer;
  std::string graph_name;
  std::string graph_description;
  std::string domain;
  std::string description;
  int64_t version = 0;
};

using Attribute = std::variant<int64_t, float, std::string, Constant, std::shared_ptr<const Graph>,
                               std::vector<int64_t>, std::vector<float>, std::vector<std::string>, Port>;

/// One operation in ONNX's vocabulary. Values go by the user's names; an empty name is an omitted optional one.
struct Node {
  std::string name;
  std::string domain;  ///< Empty for ONNX's default domain.
  std::string op;
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  std::map<std::string, Attribute, std::less<>> attributes;

  /// How many nodes earlier in the model's file have the same op and name.
  int namesakes = 0;

  /// How messages and plans refer to it: the op with its name, or with its first output's if it has none.
  std::string label() const {
    const std::string text = op + " '" + (name.empty() && !outputs.empty() ? outputs[0] : name) + "'";
    return namesakes == 0 ? text : text + " (" + std::to_string(namesakes + 1) + ")";
  }

  /// Whether it is one of these ops of ONNX's default domain.
  bool is_one_of(std::initializer_list<std::string_view> ops) const {
    return domain.empty() && std::ranges::count(ops, op) > 0;
  }

  /// The graphs among its attributes, with their names.
  std::vector<std::pair<std::string_view, const Graph*>> regions() const {
    std::vector<std::pair<std::string_view, const Graph*>> found;
    for (const auto& [key, attribute] : attributes) {
      if (const auto* const region = std::get_if<std::shared_ptr<const Graph>>(&attribute))
        found.emplace_back(key, region->get());
    }
    return found;
  }
};

/// An SSA graph with producers before consumers. A nested region may read the values of the graphs around it.
struct Graph {
  std::vector<Port> inputs;  ///< An input that is also in `constants` is optional, with that default.
  std::vector<Port> outputs;
  std::map<std::string, Constant, std::less<>> constants;
  std::vector<Node> nodes;

  // The rest is set on the top-level graph only.
  std::map<std::string, int, std::less<>> opsets;  ///< By domain.
  /// The positions of the inputs that a run overwrites. The last outputs are their new values, in this order.
  std::vector<size_t> assigned_inputs;
  ModelDescription about;
  std::map<std::string, std::string> metadata;
  std::vector<std::shared_ptr<const MappedFile>> files;  ///< Every file that constants point into.
  /// The bytes that it was read from: the model, and then each file of external data in order of first use.
  std::vector<Constant> content;
  /// Which of `content` each location of external data, as the model spells it, names.
  std::map<std::string, size_t> external_locations;
};

}  // namespace fusewright
