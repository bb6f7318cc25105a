#include "formats/ascend_dump.h"

#include <algorithm>
#include <array>
#include <map>

#include "base/mapped_file.h"
#include "formats/byte_reader.h"
#include "formats/onnx_wire.h"

namespace fusewright::ascend {
namespace {

using onnx::find_all;
using onnx::find_bytes;
using onnx::find_integer;

constexpr std::string_view kNanoMagic = "ZZZZ";

/// Where the four kinds of record keep their fields. No field has the number zero.
struct RecordFields {
  std::vector<TensorRecord> Dump::* records;
  uint32_t in_dump, data, size;
  uint32_t type = 0, layout = 0, shape = 0, original_shape = 0, groups = 0, address = 0;
};
/// In the order of their payloads.
constexpr std::array<RecordFields, 4> kRecordFields{{{&Dump::inputs, 4, 4, 5, 1, 2, 3, 6, 7, 8},
                                                     {&Dump::outputs, 3, 5, 6, 1, 2, 3, 7, 8, 9},
                                                     {&Dump::buffers, 5, 2, 3},
                                                     {&Dump::workspaces, 8, 2, 3}}};

/// The sizes of the payloads, in their order.
using Sizes = std::vector<uint64_t>;

Sizes parse_protobuf(std::string_view message, Dump& dump) try {
  enum : uint8_t { kDims = 1, kAttributeValue = 2, kOpName = 6, kAttribute = 7 };
  dump.op_name = find_bytes(message, kOpName);
  const std::vector<std::string_view> attributes = find_all(message, kAttribute);
  if (!attributes.empty()) dump.first_attribute = find_bytes(attributes.front(), kAttributeValue);
  Sizes sizes;
  for (const RecordFields& fields : kRecordFields) {
    for (const std::string_view record : find_all(message, fields.in_dump)) {
      const auto shape = [&](uint32_t field) { return onnx::find_numbers<int64_t>(find_bytes(record, field), kDims); };
      (dump.*fields.records)
          .push_back({.type = find_integer(record, fields.type),
                      .layout = find_integer(record, fields.layout),
                      .groups = find_integer(record, fields.groups),
                      .address = static_cast<uint64_t>(find_integer(record, fields.address)),
                      .shape = shape(fields.shape),
                      .original_shape = shape(fields.original_shape),
                      .payload = find_bytes(record, fields.data)});
      sizes.push_back(find_integer(record, fields.size));
    }
  }
  return sizes;
} catch (const Error&) {
  fail("its header is damaged, or it is not a dump of this version");
}

int64_t type_of_nano(int32_t code) {
  static const std::map<int32_t, int64_t> kTypes{{0, 1}, {1, 2}, {2, 3},   {3, 7},   {4, 4},   {6, 5},  {7, 6},
                                                 {8, 9}, {9, 8}, {10, 10}, {11, 12}, {12, 11}, {27, 27}};
  const auto found = kTypes.find(code);
  return found == kTypes.end() ? -1 : found->second;
}

TensorRecord parse_nano_record(ByteReader& header, bool is_output, Sizes& sizes) {
  TensorRecord record{.type = type_of_nano(header.number<int32_t>()), .layout = header.number<int32_t>()};
  header.take((is_output ? 4 : 1) * sizeof(int32_t));
  record.address = header.number<uint64_t>();
  header.number<uint64_t>();  // The offset.
  sizes.push_back(header.number<uint64_t>());
  for (ByteReader items(header.take(header.number<uint32_t>())); !items.rest().empty();) {
    const auto tag = items.number<uint32_t>();
    ByteReader value(items.take(items.number<uint32_t>()));
    Shape& shape = tag == 0 ? record.shape : record.original_shape;
    while (tag <= 1 && !value.rest().empty()) shape.push_back(value.number<int64_t>());
  }
  return record;
}

Sizes parse_nano(std::string_view bytes, Dump& dump) {
  enum : uint8_t { kInputs = 4, kOutputs = 5 };
  ByteReader header(bytes);
  header.take(kNanoMagic.size() + sizeof(uint32_t));
  Sizes sizes;
  Sizes output_sizes;
  while (!header.rest().empty()) {
    const auto tag = header.number<uint32_t>();
    const auto length = header.number<uint32_t>();
    if (tag != kInputs && tag != kOutputs) {
      header.take(length);
      continue;
    }
    const bool is_output = tag == kOutputs;
    for (auto count = header.number<uint32_t>(); count > 0; --count) {
      (is_output ? dump.outputs : dump.inputs)
          .push_back(parse_nano_record(header, is_output, is_output ? output_sizes : sizes));
    }
  }
  sizes.insert(sizes.end(), output_sizes.begin(), output_sizes.end());
  return sizes;
}

bool add_up_to(const Sizes& sizes, uint64_t total) {
  return std::ranges::none_of(sizes, [&](uint64_t size) { return __builtin_sub_overflow(total, size, &total); }) &&
         total == 0;
}

Dump parse_dump(const std::shared_ptr<const MappedFile>& file, int version) {
  Dump dump;
  ByteReader rest(file->bytes());
  if (file->bytes().empty()) fail("it is empty");
  const std::string_view header = rest.take(version == 1 ? file->bytes().size() : rest.number<uint64_t>());
  const bool is_nano = version != 1 && header.starts_with(kNanoMagic);
  const Sizes sizes = is_nano ? parse_nano(header, dump) : parse_protobuf(header, dump);
  if (header.empty()) fail("it has no header");
  if (is_nano && !add_up_to(sizes, rest.rest().size())) throw SizesDisagree("its sizes do not add up to the file's");
  auto size = sizes.begin();
  for (const RecordFields& fields : kRecordFields) {
    for (TensorRecord& record : dump.*fields.records) {
      if (version != 1) record.payload = rest.take(*size++);
      record.owner = file;
    }
  }
  return dump;
}

}  // namespace

Dump read_dump(const std::filesystem::path& path, int version) {
  const auto file = std::make_shared<MappedFile>(path);
  file->keep_only_mapping();
  const auto described = [&](const Error& error) {
    return fmt::format("cannot read '{}': {}", path.string(), error.what());
  };
  try {
    return parse_dump(file, version);
  } catch (const SizesDisagree& error) {
    throw SizesDisagree(described(error));
  } catch (const Error& error) {
    throw Error(described(error));
  }
}

}  // namespace fusewright::ascend
