#include "formats/safetensors.h"

#include "base/mapped_file.h"
#include "base/numbers.h"
#include "formats/byte_reader.h"
#include "formats/json_field.h"

namespace fusewright {
namespace {

DType type_named(const std::string& name) {
  using enum DType;
  static const std::map<std::string_view, DType> kTypes{
      {"BOOL", Bool},          {"I8", Int8},           {"U8", UInt8},    {"I16", Int16},     {"U16", UInt16},
      {"I32", Int32},          {"U32", UInt32},        {"I64", Int64},   {"U64", UInt64},    {"F16", Float16},
      {"BF16", BFloat16},      {"F32", Float32},       {"F64", Float64}, {"C64", Complex64}, {"F8_E4M3", Float8E4M3FN},
      {"F8_E5M2", Float8E5M2}, {"F8_E8M0", Float8E8M0}};
  const auto found = kTypes.find(name);
  if (found == kTypes.end()) fail_unsupported("elements of type '{}' are not supported", name);
  return found->second;
}

Tensor load(const std::filesystem::path& path, uint64_t data_start, const JsonField& entry) {
  const auto file = std::make_shared<const MappedFile>(path);
  const DType type = type_named(entry["dtype"].text());
  const Shape shape = entry["shape"].shape();
  const Shape offsets = entry["data_offsets"].shape();
  const auto size = static_cast<int64_t>(count_elements(shape) * size_of(type));
  entry["data_offsets"].require(offsets.size() == 2 && offsets[1] - offsets[0] == size, "the bounds of the elements");
  ByteReader reader(file->bytes());
  reader.take(data_start + offsets[0]);
  return {type, shape, const_cast<char*>(reader.take(size).data()), file};
}

}  // namespace

std::vector<LazyTensor> list_safetensors(const std::filesystem::path& path) {
  const auto context = [path] { return fmt::format("cannot read '{}'", path.string()); };
  const MappedFile file(path);
  return in_context(context, [&] {
    ByteReader reader(file.bytes());
    const auto length = reader.number<uint64_t>();
    const auto header = std::make_shared<const nlohmann::json>(parse_json(reader.take(length)));
    std::vector<LazyTensor> tensors;
    for (const std::string& name : JsonField(*header, "").keys()) {
      if (name == "__metadata__") continue;
      tensors.push_back({name, [=] {
                           const JsonField entry(header->at(name), name);
                           return in_context(context, [&] { return load(path, sizeof length + length, entry); });
                         }});
    }
    return tensors;
  });
}

}  // namespace fusewright
