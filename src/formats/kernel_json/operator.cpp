#include "formats/kernel_json/operator.h"

#include <algorithm>
#include <cmath>

#include "base/check.h"
#include "formats/kernel_json/fractal.h"
#include "graph/element_type.h"
#include "primitives/elements.h"

namespace fusewright::kernel_json {
namespace {

constexpr size_t kMostAxes = 32;
constexpr size_t kFractalAxes = 4;

DType read_type(const JsonField& field) {
  const std::string name = field.text();
  if (const std::optional<DType> type = find_type(name)) return *type;
  fail_unsupported("{}: element type '{}' is not supported", field.place(), name);
}

std::vector<JsonField> one_or_more(const JsonField& field) {
  if (field.value().is_null()) return {};
  return field.value().is_array() ? field.elements() : std::vector{field};
}

void store_number(const Tensor& tensor, int64_t index, const JsonField& field) {
  const nlohmann::json& value = field.value();
  if (value.is_boolean()) {
    prim::store_element<int64_t>(tensor, index, value.get<bool>() ? 1 : 0);
  } else if (value.is_number_unsigned()) {
    prim::store_element(tensor, index, value.get<uint64_t>());
  } else if (value.is_number_integer()) {
    prim::store_element(tensor, index, value.get<int64_t>());
  } else if (value.is_number()) {
    prim::store_element(tensor, index, value.get<double>());
  } else {
    // JSON has no numbers for these.
    field.require(value == "inf" || value == "-inf" || value == "nan", "a number");
    prim::store_element(tensor, index, std::stod(field.text()));
  }
}

}  // namespace

Declaration read_declaration(const JsonField& tensor) {
  const std::optional<JsonField> format = tensor.find("format");
  const JsonField shape = tensor["shape"];
  Declaration declared{tensor["tensor_name"].text(), read_type(tensor["data_type"]),
                       shape.value().is_null() ? Shape() : shape.shape(), format && format->value() == "FRACTAL_NZ",
                       tensor.find("value")};
  tensor["tensor_name"].require(!declared.name.empty(), "a name");
  shape.require(declared.shape.size() <= kMostAxes, fmt::format("at most {} sizes", kMostAxes));
  in_context([&] { return shape.place(); }, [&] { count_elements(declared.shape); });
  if (declared.value && declared.value->value().is_null() && count_elements(declared.shape) > 0) declared.value.reset();
  // Scalars carry the label of the tensors around them.
  if (declared.shape.size() < kFractalAxes) declared.is_fractal = false;
  return declared;
}

std::vector<JsonField> list_in(const JsonField& object, const std::string& key) {
  const std::optional<JsonField> list = object.find(key);
  return list && !list->value().empty() ? list->elements() : std::vector<JsonField>();
}

Tensor read_numbers(const JsonField& value, DType type) {
  if (is_complex(type))
    fail_unsupported("{}: an inline constant of type {} is not supported", value.place(), name_of(type));
  const std::vector<JsonField> numbers = one_or_more(value);
  const Tensor tensor(type, {std::ssize(numbers)});
  for (int64_t index = 0; index < tensor.elements(); ++index) store_number(tensor, index, numbers[index]);
  return tensor;
}

DType promoted(DType a, DType b) {
  for (const DType type : {a, b}) {
    if (is_complex(type))
      fail_unsupported("it is not supported on {}; take that apart with CReal and CImag", name_of(type));
  }
  if (size_of(a) < size_of(b) || a == DType::Bool) std::swap(a, b);
  if (is_float(a) || is_float(b)) {
    const auto fits_float32 = [](DType type) { return type == DType::Float32 || size_of(type) <= 2; };
    return fits_float32(a) && fits_float32(b) ? DType::Float32 : DType::Float64;
  }
  if (a == DType::Bool) return DType::Int32;
  if (is_signed_integer(a) == is_signed_integer(b) || b == DType::Bool) return a;
  if (is_signed_integer(a) && size_of(a) > size_of(b)) return a;
  return size_of(a) < size_of(DType::Int64) ? DType::Int64 : DType::Float64;
}

Operator::Operator(const JsonField& object, std::vector<Operand> operands, Declaration result, const JsonField& kernel)
    : operands_(std::move(operands)), result_(std::move(result)), kernel_(kernel) {
  for (const JsonField& entry : list_in(object, "attr")) {
    if (const std::optional<JsonField> value = entry.find("value")) attributes_.emplace(entry["name"].text(), *value);
  }
}

std::vector<Value> Operator::aligned() const {
  int64_t fractal_rank = 0;
  for (const auto& [declared, value] : operands_) {
    if (declared.is_fractal) fractal_rank = std::max(fractal_rank, value.rank());
  }
  std::vector<Value> values;
  for (const auto& [declared, value] : operands_) {
    // What is reduced from such a tensor keeps its axes, but not its label.
    const bool is_plain = !declared.is_fractal && value.rank() < fractal_rank && count_elements(*value.shape) != 1;
    values.push_back(is_plain ? to_fractal(value) : value);
  }
  return values;
}

DType Operator::working_type(size_t count) const {
  DType type = result_.type == DType::Bool ? operand(0).type : result_.type;
  for (size_t index = 0; index < count; ++index) type = promoted(operand(index).type, type);
  return type;
}

std::optional<JsonField> Operator::attribute(const std::string& name) const {
  const auto found = attributes_.find(name);
  return found == attributes_.end() ? std::nullopt : std::optional(found->second);
}

bool Operator::flag(const std::string& name) const {
  const std::optional<JsonField> value = attribute(name);
  return value && (value->value().is_number_integer() ? value->integer() != 0 : value->flag());
}

std::vector<int64_t> Operator::integers(const std::string& name, std::optional<size_t> or_operand) const {
  const bool is_operand = or_operand && *or_operand < operands_.size();
  std::optional<JsonField> value = is_operand ? operands_[*or_operand].declared.value : std::nullopt;
  if (!value) value = attribute(name);
  if (!value) fail("'{}' {}", name, is_operand ? "must be an attribute or an inline constant" : "is missing");
  std::vector<int64_t> numbers;
  for (const JsonField& number : one_or_more(*value)) numbers.push_back(number.integer());
  return numbers;
}

int64_t Operator::integer(const std::string& name, std::optional<size_t> or_operand) const {
  const std::vector<int64_t> numbers = integers(name, or_operand);
  if (numbers.size() != 1) fail("'{}' must be one integer, not [{}]", name, fmt::join(numbers, ","));
  return numbers[0];
}

int64_t Operator::integer_or(const std::string& name, int64_t fallback) const {
  return attribute(name) ? integer(name) : fallback;
}

}  // namespace fusewright::kernel_json
