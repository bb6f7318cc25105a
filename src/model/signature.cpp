#include "model/signature.h"

#include <algorithm>

#include "base/check.h"

namespace fusewright {
namespace {

TensorInfo info_of(const Port& port) {
  TensorInfo info{
      .name = port.name, .type = port.type, .is_sequence = port.is_sequence, .is_optional = port.is_optional};
  if (!port.shape) return info;
  std::vector<TensorInfo::Axis>& axes = info.shape.emplace();
  for (const DeclaredAxis& axis : *port.shape) {
    axes.push_back(axis.size ? TensorInfo::Axis(*axis.size) : TensorInfo::Axis(axis.name));
  }
  return info;
}

std::string describe_tensors(const TensorInfo& info) {
  const std::string_view type = info.type ? name_of(*info.type) : "?";
  if (!info.shape) return fmt::format("{}[...]", type);
  std::vector<std::string> axes;
  for (const TensorInfo::Axis& axis : *info.shape) {
    const auto* const name = std::get_if<std::string>(&axis);
    if (name == nullptr) {
      axes.push_back(std::to_string(std::get<int64_t>(axis)));
    } else {
      axes.push_back(name->empty() ? "?" : *name);
    }
  }
  return fmt::format("{}[{}]", type, fmt::join(axes, ","));
}

std::string describe_declared(const TensorInfo& info) {
  return fmt::format("{}{}{}", info.is_optional ? "optional " : "", info.is_sequence ? "sequence of " : "",
                     describe_tensors(info));
}

std::string quoted_names(const std::vector<TensorInfo>& infos) {
  std::string names;
  for (const TensorInfo& info : infos) names += fmt::format("{}'{}'", names.empty() ? "" : ", ", info.name);
  return names.empty() ? "none" : names;
}

/// `tensor` is the input, or an item of it.
void check_tensor(const TensorInfo& info, const Tensor& tensor) {
  const auto refuse = [&](std::string_view fault) {
    fail("input '{}' has the wrong {}: expected {}, given {}", info.name, fault, describe_declared(info),
         describe(tensor));
  };
  if (tensor.type() != info.type) refuse("type");
  // As in ONNX Runtime, the items of a sequence may have any shape.
  if (info.shape && !info.is_sequence) {
    if (info.shape->size() != tensor.shape().size()) refuse("rank");
    for (size_t axis = 0; axis < info.shape->size(); ++axis) {
      const auto* const size = std::get_if<int64_t>(&(*info.shape)[axis]);
      if (size != nullptr && *size != tensor.shape()[axis]) refuse(fmt::format("size on axis {}", axis));
    }
  }
  if (tensor.data() == nullptr && tensor.elements() > 0) fail("input '{}' has a null data pointer", info.name);
}

[[noreturn]] void refuse_kind(const TensorInfo& info, std::string_view given) {
  fail("input '{}' is of the wrong kind: expected {}, given {}", info.name, describe_declared(info), given);
}

FedInput checked(const TensorInfo& info, const Tensor& tensor) {
  if (info.is_sequence) refuse_kind(info, describe(tensor));
  check_tensor(info, tensor);
  return {&info, &tensor};
}

FedInput checked(const TensorInfo& info, const AnyValue& value) {
  if (const auto* const tensor = std::get_if<Tensor>(&value)) return checked(info, *tensor);
  const auto* const sequence = std::get_if<std::vector<Tensor>>(&value);
  if (sequence == nullptr) {
    if (!info.is_optional) refuse_kind(info, "no value");
    return {&info};
  }
  if (!info.is_sequence) refuse_kind(info, "a sequence");
  for (const Tensor& item : *sequence) check_tensor(info, item);
  return {&info, nullptr, sequence};
}

}  // namespace

std::string to_string(const TensorInfo& info) {
  return fmt::format("{}: {}{}", info.name, describe_declared(info), info.is_assigned ? ", assigned in place" : "");
}

std::optional<Shape> fixed_shape(const TensorInfo& info) {
  if (!info.shape) return std::nullopt;
  Shape shape;
  for (const TensorInfo::Axis& axis : *info.shape) {
    if (!std::holds_alternative<int64_t>(axis)) return std::nullopt;
    shape.push_back(std::get<int64_t>(axis));
  }
  return shape;
}

Signature::Signature(const Graph& graph) {
  for (const Port& port : graph.inputs) {
    positions_.push_back(positions_.size());
    (graph.constants.contains(port.name) ? optional_inputs_ : inputs_).push_back(info_of(port));
  }
  std::ranges::sort(positions_, {},
                    [&](size_t index) { return std::pair(graph.constants.contains(graph.inputs[index].name), index); });
  for (const Port& port : graph.outputs) outputs_.push_back(info_of(port));
  outputs_.resize(outputs_.size() - graph.assigned_inputs.size());
  for (const size_t position : graph.assigned_inputs) inputs_.at(position).is_assigned = true;
  for (const auto* const group : {&inputs_, &optional_inputs_}) {
    for (const TensorInfo& info : *group) inputs_by_name_.emplace(info.name, &info);
  }
}

const TensorInfo& Signature::input(std::string_view name) const {
  const auto found = inputs_by_name_.find(name);
  if (found == inputs_by_name_.end()) fail("unknown input '{}': the model takes {}", name, quoted_names(inputs_));
  return *found->second;
}

size_t Signature::position(const TensorInfo& input) const {
  const std::less<> before;
  const bool is_required = !before(&input, inputs_.data()) && before(&input, inputs_.data() + inputs_.size());
  return positions_[is_required ? &input - inputs_.data() : std::ssize(inputs_) + (&input - optional_inputs_.data())];
}

template <class Map>
Call Signature::check_by_name(const Map& feed) const {
  Call call;
  call.reserve(feed.size());
  for (const TensorInfo& info : inputs_) {
    const auto given = feed.find(info.name);
    if (given == feed.end()) {
      if (info.is_optional) continue;
      // A misspelt name is the likelier fault, and the more helpful one to report.
      for (const auto& entry : feed) input(entry.first);
      fail("input '{}' is missing: expected {}", info.name, describe_declared(info));
    }
    call.push_back(checked(info, given->second));
  }
  if (call.size() == feed.size()) return call;
  for (const auto& [name, tensor] : feed) {
    const TensorInfo& info = input(name);
    if (std::ranges::find(call, &info, &FedInput::info) == call.end()) call.push_back(checked(info, tensor));
  }
  return call;
}

Call Signature::check(const Feed& feed) const { return check_by_name(feed); }
Call Signature::check(const AnyFeed& feed) const { return check_by_name(feed); }

Call Signature::check(std::span<const Tensor> tensors) const {
  if (tensors.size() != inputs_.size()) {
    fail("expected {} inputs ({}), given {}", inputs_.size(), quoted_names(inputs_), tensors.size());
  }
  Call call;
  call.reserve(tensors.size());
  for (size_t i = 0; i < tensors.size(); ++i) call.push_back(checked(inputs_[i], tensors[i]));
  return call;
}

}  // namespace fusewright
