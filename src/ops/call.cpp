#include "ops/call.h"

#include <algorithm>

#include "graph/element_type.h"
#include "ops/formulas.h"

namespace fusewright::ops {
namespace {

template <class Elements>
Elements require_known(std::optional<Elements> elements, std::string_view role) {
  if (!elements) fail("'{}' depends on the data of an input; only constants and sizes are supported there", role);
  return std::move(*elements);
}

}  // namespace

Call::Call(prim::Builder& builder, const Node& node, int opset, std::vector<Value> inputs, RegionLowering lower_region)
    : builder_(&builder),
      node_(&node),
      opset_(opset),
      inputs_(std::move(inputs)),
      lower_region_(std::move(lower_region)),
      used_inputs_(inputs_.size()) {}

Value Call::input(size_t index) {
  const Value value = optional_input(index);
  if (!value) fail("input {} is missing", index);
  return value;
}

Value Call::optional_input(size_t index) {
  if (index >= inputs_.size()) return {};
  used_inputs_[index] = true;
  return inputs_[index];
}

Value Call::optional_scalar(size_t index) { return optional_input(index) ? scalar(index) : Value(); }

Value Call::scalar(size_t index) {
  const Value value = input(index);
  if (!guard_equal(product(value.shape()), 1)) fail("input {} must be a scalar, but is {}", index, describe(value));
  return reshape(value, {});
}

std::vector<Value> Call::inputs() {
  std::vector<Value> all{input(0)};
  for (size_t index = 1; index < inputs_.size(); ++index) all.push_back(input(index));
  return all;
}

Dims Call::sizes(size_t index, std::string_view role) {
  const Value value = input(index);
  if (is_float(value.type())) fail("'{}' must hold integers, but is {}", role, describe(value));
  return require_known(builder_->known_integers(value), role);
}

Dim Call::size(size_t index, std::string_view role) {
  const Dims elements = sizes(index, role);
  if (elements.size() != 1) fail("'{}' must be a scalar, but is {}", role, describe(input(index)));
  return elements[0];
}

std::vector<double> Call::numbers(size_t index, std::string_view role) {
  return require_known(builder_->known_numbers(input(index)), role);
}

std::optional<Dims> Call::sizes_or_attribute(size_t index, std::string_view name) {
  if (optional_input(index)) return sizes(index, name);
  if (const auto* const attribute = find<Shape>(name)) return to_dims(*attribute);
  return std::nullopt;
}

std::optional<std::vector<int>> Call::axes(size_t index, int rank) {
  const std::optional<Dims> given = sizes_or_attribute(index, "axes");
  if (!given) return std::nullopt;
  return checked_axes(pin_all(*given), rank);
}

int64_t Call::count(std::string_view name) { return checked_count(required<int64_t>(name), name); }

DType Call::type(std::string_view name, DType fallback) {
  const int64_t number = integer(name, 0);
  return number == 0 ? fallback : element_type(number);
}

void Call::ignore(std::initializer_list<std::string_view> names) {
  for (const std::string_view name : names) use(name);
}

std::vector<Value> Call::inline_region(std::string_view name) {
  const Graph& region = *required<std::shared_ptr<const Graph>>(name);
  if (!region.inputs.empty()) fail("'{}' must have no inputs", name);
  return in_context([name] { return name; }, [&] { return lower_region_(region); });
}

void Call::require_all_used() const {
  for (size_t index = 0; index < inputs_.size(); ++index) {
    if (inputs_[index] && !used_inputs_[index]) fail("input {} ('{}') is not expected", index, node_->inputs[index]);
  }
  for (const auto& [name, attribute] : node_->attributes) {
    if (std::ranges::count(used_attributes_, &attribute) == 0) fail("attribute '{}' is not supported", name);
  }
}

const Attribute* Call::use(std::string_view name) {
  const auto found = node_->attributes.find(name);
  return found == node_->attributes.end() ? nullptr : used_attributes_.emplace_back(&found->second);
}

std::vector<int> checked_axes(const Shape& axes, int rank) {
  std::vector<int> checked;
  std::vector<bool> seen(rank);
  for (const int64_t given : axes) {
    const int axis = checked.emplace_back(prim::checked_axis(given, rank));
    if (seen[axis]) fail("axis {} is repeated in [{}]", axis, fmt::join(axes, ","));
    seen[axis] = true;
  }
  return checked;
}

int64_t checked_count(int64_t value, std::string_view role) {
  if (value < 1 || value > Call::kMaxCount) fail("'{}' must be from 1 to {}, not {}", role, Call::kMaxCount, value);
  return value;
}

void require_rank(Value x, int rank, std::string_view role) {
  if (x.rank() != rank) fail("{} must have rank {}, but is {}", role, rank, describe(x));
}

void require_min_rank(Value x, int rank, std::string_view role) {
  if (x.rank() < rank) fail("{} must have rank {} or more, but is {}", role, rank, describe(x));
}

void require_shape(Value x, const Dims& shape, std::string_view role) {
  if (!std::ranges::equal(x.shape(), shape, guard_equal)) {
    fail("{} must have shape [{}], but is {}", role, fmt::join(shape, ","), describe(x));
  }
}

Dim divide_evenly(Dim size, Dim parts, std::string_view role) {
  const Dim part = floor_div(size, parts);
  if (guard_equal(parts, 0) || !guard_equal(part * parts, size)) {
    fail("{} ({}) cannot be divided evenly by {}", role, size, parts);
  }
  return part;
}

}  // namespace fusewright::ops
