#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "base/axes.h"
#include "fusewright/tensor.h"

namespace fusewright::xla {

/// Positions in a shape.
using Axes = Shape;
/// The items at these positions.
Shape select_axes(const Shape& items, const Axes& axes);
/// As an attribute, such as "array<i64: 1, 2>".
std::string array_of(const Shape& numbers);
/// As an attribute of one row for each axis.
std::string padding_of(const Shape& before, const Shape& after);

class Function;

/// A tensor in a function that is being written.
struct Value {
  Function* function = nullptr;
  int number = -1;
  DType type = DType::Float32;
  Shape shape;

  int64_t rank() const { return std::ssize(shape); }
};
using Values = std::vector<Value>;

/// Writes the one function of a StableHLO module, in MLIR's generic syntax, which differs least between versions.
class Function {
 public:
  explicit Function(Device device) : device_(device) {}

  Device device() const { return device_; }
  /// If it is `donated_to` a result, that is written in its place.
  Value parameter(DType type, Shape shape, std::optional<size_t> donated_to = {});
  /// `op` is in the dialect stablehlo unless it names another.
  Value add(std::string_view op, const Values& operands, DType type, Shape shape, std::string_view attributes = {},
            std::string_view region = {});
  /// An op with one result like each operand, of which only the last is given.
  Value add_keeping_last(std::string_view op, const Values& operands, std::string_view attributes,
                         std::string_view region);
  /// A region over scalars of these types.
  std::string region(const std::vector<DType>& types, const std::function<Value(const Values&)>& body);

  std::string finish(const Values& results) const;

 private:
  Value next(DType type, Shape shape) { return {this, count_++, type, std::move(shape)}; }
  void write(const Values& results, std::string_view op, const Values& operands, std::string_view attributes,
             std::string_view region);

  Device device_;
  std::vector<std::string> parameters_;
  std::string body_;
  int count_ = 0;
};

/// The attribute and type of a constant with these elements.
std::string dense_attribute(const Tensor& tensor);

}  // namespace fusewright::xla
