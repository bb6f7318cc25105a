#pragma once

#include <span>

#include "formats/draft.h"
#include "formats/json_field.h"

namespace fusewright::kernel_json {

using drafting::Draft;
using drafting::map;
using drafting::test;
using drafting::Value;

/// A tensor object.
struct Declaration {
  std::string name;
  DType type;
  Shape shape;
  bool is_fractal;                 ///< Whether its format is FRACTAL_NZ. It then has at least four axes.
  std::optional<JsonField> value;  ///< Of an inline constant.
};
Declaration read_declaration(const JsonField& tensor);
/// Null, `{}` or a missing key is an empty list.
std::vector<JsonField> list_in(const JsonField& object, const std::string& key);
/// A number or a list of them, as a vector.
Tensor read_numbers(const JsonField& value, DType type);

/// An operator object while it is translated. An operand's shape `[]` is given as `[1]`.
class Operator {
 public:
  struct Operand {
    Declaration declared;
    Value value;
  };
  Operator(const JsonField& object, std::vector<Operand> operands, Declaration result, const JsonField& kernel);

  const Declaration& result() const { return result_; }
  const JsonField& kernel() const { return kernel_; }
  size_t operand_count() const { return operands_.size(); }
  const Value& operand(size_t index) const { return operands_.at(index).value; }
  bool is_fractal(size_t index) const { return operands_.at(index).declared.is_fractal; }
  Draft& draft() const { return *operand(0).draft; }

  /// The operands, laid out so that they broadcast against each other.
  std::vector<Value> aligned() const;
  /// What the first `count` operands are computed in. Short floats are widened, and rounded again as the result.
  DType working_type(size_t count) const;
  /// The first operand in that type.
  Value widened() const { return cast(operand(0), working_type(1)); }

  /// Nothing if it is absent.
  std::optional<JsonField> attribute(const std::string& name) const;
  bool flag(const std::string& name) const;
  /// One integer or a list. Later versions of the format give some attributes as a constant operand, `or_operand`.
  std::vector<int64_t> integers(const std::string& name, std::optional<size_t> or_operand = {}) const;
  int64_t integer(const std::string& name, std::optional<size_t> or_operand = {}) const;
  int64_t integer_or(const std::string& name, int64_t fallback) const;

 private:
  std::vector<Operand> operands_;
  Declaration result_;
  const JsonField& kernel_;
  std::map<std::string, JsonField> attributes_;
};

/// The type that holds the values of both, or else float64. Short floats are widened, and bool gives int32.
DType promoted(DType a, DType b);

using OnnxOp = const std::string&;

/// An operator in ONNX nodes. The reader then gives the value its declared type and shape.
struct Translation {
  std::string_view name;
  Value (*translate)(const Operator&, OnnxOp);
  size_t least_operands;
  size_t most_operands;
  std::string_view onnx_op;  ///< For a function that serves several operators.
};
constexpr size_t kAnyNumber = SIZE_MAX;

// The families, each in the file of its name.
std::span<const Translation> arithmetic_operators();
std::span<const Translation> complex_operators();
std::span<const Translation> movement_operators();
std::span<const Translation> reduction_operators();
/// What stands in for some of the arithmetic where an operand or the result is complex.
std::span<const Translation> complex_arithmetic();

}  // namespace fusewright::kernel_json
