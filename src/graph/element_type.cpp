#include "graph/element_type.h"

#include <array>
#include <variant>

#include "base/check.h"

namespace fusewright {
namespace {

using TypeOrName = std::variant<DType, std::string_view>;

/// By ONNX's number: our type, or the name of one that we lack.
constexpr auto kElementTypes = std::to_array<TypeOrName>(
    {"undefined",      DType::Float32, DType::UInt8,     DType::Int8,  DType::UInt16,   DType::Int16,
     DType::Int32,     DType::Int64,   "string",         DType::Bool,  DType::Float16,  DType::Float64,
     DType::UInt32,    DType::UInt64,  "complex64",      "complex128", DType::BFloat16, "float8e4m3fn",
     "float8e4m3fnuz", "float8e5m2",   "float8e5m2fnuz", "uint4",      "int4",          "float4e2m1",
     "float8e8m0",     "uint2",        "int2",           "float6e2m3", "float6e3m2"});

bool is_listed(int64_t number) { return number >= 0 && number < std::ssize(kElementTypes); }

}  // namespace

std::optional<DType> find_element_type(int64_t number) {
  const DType* const type = is_listed(number) ? std::get_if<DType>(&kElementTypes.at(number)) : nullptr;
  return type != nullptr ? std::optional(*type) : std::nullopt;
}

DType element_type(int64_t number) {
  if (const std::optional<DType> type = find_element_type(number)) return *type;
  if (!is_listed(number)) fail("element type {} is unknown", number);
  fail("element type {} is not supported", std::get<std::string_view>(kElementTypes.at(number)));
}

}  // namespace fusewright
