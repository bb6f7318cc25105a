#include "formats/ascend_overflow.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "formats/byte_reader.h"

namespace fusewright::ascend {
namespace {

using Json = nlohmann::ordered_json;
using Names = std::vector<std::string_view>;

constexpr std::string_view kMagic = "ZZZZ";
constexpr size_t kOldSize = 2048;

void read_fields(ByteReader& reader, const Names& names, Json& object) {
  for (const std::string_view name : names) {
    const auto value = reader.number<uint64_t>();
    const bool is_address =
        name == "pc_start" || name == "para_base" || name == "kernel_code" || name.ends_with("_addr");
    object[std::string(name)] = is_address ? Json(fmt::format("{:#x}", value)) : Json(value);
  }
}

Json read_ids(ByteReader& reader) {
  Json object;
  read_fields(reader, {"model_id", "stream_id", "task_id", "task_type"}, object);
  return object;
}

void note_overflow(const std::string& unit, const Json& fields, OverflowRecord& record) {
  const Json& status = fields.at("status");
  const auto words = (status.is_array() ? status : Json::array({status})).get<std::vector<uint64_t>>();
  if (std::ranges::max(words) == 0) return;
  const auto field = [&](const char* name) { return fields.value(name, uint64_t{0}); };
  record.overflows.push_back({unit, field("task_id"), field("stream_id"), field("context_id"), field("thread_id"),
                              status.is_array() ? fmt::format("[{}]", fmt::join(words, ", ")) : status.dump()});
}

Json parse_old(std::string_view bytes, OverflowRecord& record) {
  if (bytes.size() != kOldSize) fail("an overflow record has {} bytes, not {}", bytes.size(), kOldSize);
  Json whole;
  const auto read_unit = [&](const std::string& unit, size_t ids_offset, size_t status_offset, const Names& last) {
    ByteReader ids(bytes.substr(ids_offset));
    ByteReader status(bytes.substr(status_offset));
    Json fields = read_ids(ids);
    read_fields(ids, {"pc_start", "para_base"}, fields);
    read_fields(status, last, fields);
    note_overflow(unit, fields, record);
    whole[unit] = fields;
  };
  read_unit("DHA Atomic Add", 0, 512, {"status"});
  read_unit("L2 Atomic Add", 128, 768, {"status"});
  read_unit("AI Core", 256, 1024, {"kernel_code", "block_idx", "status"});
  return whole;
}

Json parse_new(std::string_view bytes, OverflowRecord& record) {
  const Names core{"context_id", "thread_id", "pc_start", "para_base", "core_id", "block_id"};
  const std::vector<std::pair<std::string, Names>> units{
      {"AIC", core},
      {"AIV", core},
      {"AICPU", {"context_id", "cpu_id", "thread_id"}},
      {"SDMA", {"context_id", "thread_id", "src_addr", "dst_addr", "channel_id"}}};
  ByteReader reader(bytes);
  const auto [magic, version, valid, kind, reserved, length] = reader.number<std::array<uint32_t, 6>>();
  if (kind >= units.size()) fail_unsupported("an overflow record is of the unknown unit {}", kind);
  const auto& [unit, names] = units[kind];
  Json fields = read_ids(reader);
  read_fields(reader, names, fields);
  const bool has_four = version == 1 && names == core;
  fields["status"] = has_four ? Json(reader.number<std::array<uint64_t, 4>>()) : Json(reader.number<uint64_t>());
  note_overflow(unit, fields, record);
  return {
      {"magic", fmt::format("{:#x}", magic)},
      {"version", version},
      {"acc_list", {{"valid", valid}, {"acc_type", unit}, {"rsv", reserved}, {"data_len", length}, {"data", fields}}}};
}

}  // namespace

OverflowRecord parse_overflow_record(std::string_view bytes) {
  OverflowRecord record{.is_old = !bytes.starts_with(kMagic)};
  record.json = (record.is_old ? parse_old(bytes, record) : parse_new(bytes, record)).dump(4);
  return record;
}

}  // namespace fusewright::ascend
