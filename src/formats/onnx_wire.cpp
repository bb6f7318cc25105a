#include "formats/onnx_wire.h"

#include <bit>
#include <cstring>
#include <protozero/pbf_reader.hpp>

#include "base/check.h"

namespace fusewright::onnx {
namespace {

static_assert(std::endian::native == std::endian::little, "stored numbers are used in place");

template <class Read>
auto checked(const Read& read) {
  try {
    return read();
  } catch (const protozero::end_of_buffer_exception&) {
    fail("the file is truncated or damaged: a field runs past the end");
  } catch (const protozero::exception& exception) {
    fail("the file is damaged or is not an ONNX model: {}", exception.what());
  }
}

Encoding encoding_of(protozero::pbf_wire_type type) {
  if (type == protozero::pbf_wire_type::varint) return Encoding::Varint;
  return type == protozero::pbf_wire_type::fixed32 ? Encoding::Fixed32 : Encoding::Fixed64;
}

}  // namespace

int64_t take_varint(std::string_view& numbers) {
  const char* position = numbers.data();
  const uint64_t value = checked([&] { return protozero::decode_varint(&position, position + numbers.size()); });
  numbers.remove_prefix(position - numbers.data());
  return static_cast<int64_t>(value);
}

void Field::require(std::optional<Encoding> encoding) const {
  if (encoding_ != encoding) fail("the file is damaged or is not an ONNX model: field {} has the wrong type", number_);
}

int64_t Field::integer() const {
  require(Encoding::Varint);
  std::string_view digits = payload_;
  return take_varint(digits);
}

float Field::real() const {
  require(Encoding::Fixed32);
  float value = 0;
  std::memcpy(&value, payload_.data(), sizeof value);
  return value;
}

std::string_view Field::bytes() const {
  require(std::nullopt);
  return payload_;
}

std::string_view Field::numbers(Encoding encoding) const {
  if (encoding_) require(encoding);
  if (encoding != Encoding::Varint && payload_.size() % (encoding == Encoding::Fixed32 ? 4 : 8) != 0) {
    fail("the file is damaged: field {} ends in the middle of a number", number_);
  }
  return payload_;
}

void Field::append_to(std::vector<int64_t>& integers) const {
  for (std::string_view rest = numbers(Encoding::Varint); !rest.empty();) integers.push_back(take_varint(rest));
}

void Field::append_to(std::vector<float>& reals) const {
  for (std::string_view rest = numbers(Encoding::Fixed32); !rest.empty(); rest.remove_prefix(sizeof(float))) {
    std::memcpy(&reals.emplace_back(), rest.data(), sizeof(float));
  }
}

std::optional<Field> Fields::next() {
  if (rest_.empty()) return std::nullopt;
  protozero::pbf_reader reader(rest_.data(), rest_.size());
  const Field field = checked([&reader]() -> Field {
    reader.next();
    const uint32_t number = reader.tag();
    if (reader.has_wire_type(protozero::pbf_wire_type::length_delimited)) {
      const protozero::data_view bytes = reader.get_view();
      return {number, std::nullopt, {bytes.data(), bytes.size()}};
    }
    const Encoding encoding = encoding_of(reader.wire_type());
    const char* const start = reader.data().data();
    reader.skip();
    return {number, encoding, {start, reader.data().data()}};
  });
  rest_.remove_prefix(rest_.size() - reader.length());
  return field;
}

std::optional<Field> find_field(std::string_view message, uint32_t number) {
  std::optional<Field> found;
  for (Fields fields(message); const std::optional<Field> field = fields.next();) {
    if (field->number() == number) found = field;
  }
  return found;
}

std::string_view find_bytes(std::string_view message, uint32_t number) {
  const std::optional<Field> field = find_field(message, number);
  return field ? field->bytes() : std::string_view();
}

int64_t find_integer(std::string_view message, uint32_t number) {
  const std::optional<Field> field = find_field(message, number);
  return field ? field->integer() : 0;
}

std::vector<std::string_view> find_all(std::string_view message, uint32_t number) {
  std::vector<std::string_view> found;
  for (Fields fields(message); const std::optional<Field> field = fields.next();) {
    if (field->number() == number) found.push_back(field->bytes());
  }
  return found;
}

std::pair<std::string, std::string> read_entry(std::string_view message) {
  enum : uint8_t { kKey = 1, kValue = 2 };
  return {std::string(find_bytes(message, kKey)), std::string(find_bytes(message, kValue))};
}

}  // namespace fusewright::onnx
