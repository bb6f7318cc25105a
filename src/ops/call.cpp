#include "ops/call.h"

#include <algorithm>

#include "ops/formulas.h"
#include "ops/table.h"

namespace fusewright::ops {
namespace {

template <class Elements>
Elements require_known(std::optional<Elements> elements, size_t index) {
  if (!elements) throw DependsOnData{index};
  return std::move(*elements);
}

}  // namespace

Call::Call(prim::Builder& builder, const Node& node, int opset, std::vector<Value> inputs, Surroundings& surroundings)
    : Attributes(node),
      builder_(&builder),
      opset_(opset),
      inputs_(std::move(inputs)),
      surroundings_(&surroundings),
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
  return require_known(builder_->known_integers(value), index);
}

Dim Call::size(size_t index, std::string_view role) {
  const Dims elements = sizes(index, role);
  if (elements.size() != 1) fail("'{}' must be a scalar, but is {}", role, describe(input(index)));
  return elements[0];
}

std::vector<double> Call::numbers(size_t index, std::string_view role) {
  const Value value = input(index);
  return require_known(
      in_context([role] { return fmt::format("'{}'", role); }, [&] { return builder_->known_numbers(value); }), index);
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

std::vector<Value> Call::inline_region(std::string_view name) {
  const Graph& region = *required<std::shared_ptr<const Graph>>(name);
  if (!region.inputs.empty()) fail("'{}' must have no inputs", name);
  return in_context([name] { return name; }, [&] { return surroundings_->lower_region(region); });
}

Value Call::lower_as(std::string op, std::vector<Value> inputs, decltype(Node::attributes) attributes) {
  const Node other{.op = std::move(op), .attributes = std::move(attributes)};
  Call call(*builder_, other, opset_, std::move(inputs), *surroundings_);
  const Value result = find_op("", other.op)->lower(call).values.front();
  call.require_attributes_used();
  return result;
}

void Call::require_all_used() const {
  for (size_t index = 0; index < inputs_.size(); ++index) {
    if (inputs_[index] && !used_inputs_[index]) fail("input {} ('{}') is not expected", index, node().inputs[index]);
  }
  require_attributes_used();
}

std::vector<int> checked_axes(const Shape& axes, int rank) {
  std::vector<int> checked;
  std::vector<bool> seen(rank);
  for (const int64_t given : axes) {
    const int axis = checked.emplace_back(checked_axis(given, rank));
    if (seen[axis]) fail("axis {} is repeated in [{}]", axis, fmt::join(axes, ","));
    seen[axis] = true;
  }
  return checked;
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
