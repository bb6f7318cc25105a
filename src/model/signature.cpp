#include "model/signature.h"

#include <algorithm>

#include "base/check.h"

namespace fusewright {
namespace {

TensorInfo info_of(const Port& port) {
  TensorInfo info{port.name, port.type};
  if (!port.shape) return info;
  std::vector<TensorInfo::Axis>& axes = info.shape.emplace();
  for (const DeclaredAxis& axis : *port.shape) {
    axes.push_back(axis.size ? TensorInfo::Axis(*axis.size) : TensorInfo::Axis(axis.name));
  }
  return info;
}

std::string describe_declared(const TensorInfo& info) {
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

std::string quoted_names(const std::vector<TensorInfo>& infos) {
  std::string names;
  for (const TensorInfo& info : infos) names += fmt::format("{}'{}'", names.empty() ? "" : ", ", info.name);
  return names.empty() ? "none" : names;
}

FedInput checked(const TensorInfo& info, const Tensor& tensor) {
  const auto refuse = [&](std::string_view fault) {
    fail("input '{}' has the wrong {}: expected {}, given {}", info.name, fault, describe_declared(info),
         describe(tensor));
  };
  if (tensor.type() != info.type) refuse("type");
  if (info.shape) {
    if (info.shape->size() != tensor.shape().size()) refuse("rank");
    for (size_t axis = 0; axis < info.shape->size(); ++axis) {
      const auto* const size = std::get_if<int64_t>(&(*info.shape)[axis]);
      if (size != nullptr && *size != tensor.shape()[axis]) refuse(fmt::format("size on axis {}", axis));
    }
  }
  if (tensor.data() == nullptr && tensor.elements() > 0) fail("input '{}' has a null data pointer", info.name);
  return {&info, &tensor};
}

}  // namespace

std::string to_string(const TensorInfo& info) { return fmt::format("{}: {}", info.name, describe_declared(info)); }

std::string describe(const Tensor& tensor) {
  return fmt::format("{}[{}]", name_of(tensor.type()), fmt::join(tensor.shape(), ","));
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
    (graph.constants.contains(port.name) ? optional_inputs_ : inputs_).push_back(info_of(port));
  }
  for (const Port& port : graph.outputs) outputs_.push_back(info_of(port));
  for (const auto* const group : {&inputs_, &optional_inputs_}) {
    for (const TensorInfo& info : *group) inputs_by_name_.emplace(info.name, &info);
  }
}

const TensorInfo& Signature::input(std::string_view name) const {
  const auto found = inputs_by_name_.find(name);
  if (found == inputs_by_name_.end()) fail("unknown input '{}': the model takes {}", name, quoted_names(inputs_));
  return *found->second;
}

Call Signature::check(const Feed& feed) const {
  Call call;
  call.reserve(feed.size());
  for (const TensorInfo& info : inputs_) {
    const auto given = feed.find(info.name);
    if (given == feed.end()) {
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
