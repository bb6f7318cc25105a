#include "model/random_inputs.h"

#include <random>

#include "base/check.h"
#include "primitives/elements.h"

namespace fusewright {
namespace {

using SizesByAxisName = std::map<std::string, int64_t, std::less<>>;

bool mentions(std::string_view name, std::string_view word) { return name.find(word) != std::string_view::npos; }

void record_named_sizes(const TensorInfo& info, const Shape& shape, SizesByAxisName& sizes) {
  if (!info.shape || info.shape->size() != shape.size()) return;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const auto* const name = std::get_if<std::string>(&(*info.shape)[axis]);
    if (name != nullptr && !name->empty()) sizes.emplace(*name, shape[axis]);
  }
}

int64_t choose_size(const TensorInfo::Axis& axis, bool is_first, const SizesByAxisName& known) {
  constexpr int64_t kUsualSize = 128;
  const auto* const name = std::get_if<std::string>(&axis);
  if (name == nullptr) return std::get<int64_t>(axis);
  if (const auto found = known.find(*name); found != known.end()) return found->second;
  if (is_first) return 1;
  return name->starts_with("past") && !mentions(*name, "+") ? 0 : kUsualSize;
}

Shape choose_shape(const TensorInfo& info, const SizesByAxisName& known) {
  if (!info.shape) fail("input '{}' has no declared rank, so its shape must be given", info.name);
  Shape shape;
  for (const TensorInfo::Axis& axis : *info.shape) shape.push_back(choose_size(axis, shape.empty(), known));
  return shape;
}

Tensor random_tensor(const TensorInfo& info, const Shape& shape) {
  Tensor whole(info.type.value(), shape);
  const Tensor tensor = prim::as_real_parts(whole);
  std::seed_seq seed(info.name.begin(), info.name.end());
  std::mt19937 generator(seed);
  const auto fill = [&](auto distribution) {
    for (int64_t i = 0; i < tensor.elements(); ++i) prim::store_element(tensor, i, distribution(generator));
  };
  using Integers = std::uniform_int_distribution<int64_t>;
  if (mentions(info.name, "mask")) {
    fill(Integers(1, 1));
  } else if (is_float(tensor.type())) {
    fill(std::normal_distribution<double>());
  } else if (tensor.type() == DType::UInt8) {
    fill(Integers(0, UINT8_MAX));
  } else if (tensor.type() == DType::Int8) {
    fill(Integers(INT8_MIN, INT8_MAX));
  } else {
    fill(Integers(0, 1));
  }
  return whole;
}

}  // namespace

std::vector<std::string> add_random_inputs(const Signature& signature, const ShapesByName& shapes, Feed& feed) {
  std::vector<std::string> added;
  for (const auto& [name, shape] : shapes) {
    if (feed.emplace(name, random_tensor(signature.input(name), shape)).second) added.push_back(name);
  }
  SizesByAxisName known;
  for (const auto& [name, tensor] : feed) record_named_sizes(signature.input(name), tensor.shape(), known);
  for (const TensorInfo& info : signature.inputs()) {
    if (feed.contains(info.name)) continue;
    const Shape shape = choose_shape(info, known);
    record_named_sizes(info, shape, known);
    feed.emplace(info.name, random_tensor(info, shape));
    added.push_back(info.name);
  }
  return added;
}

}  // namespace fusewright
