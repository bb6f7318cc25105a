#include "mutation.h"

#include <array>
#include <cmath>
#include <cstring>
#include <nlohmann/json.hpp>
#include <protozero/pbf_reader.hpp>
#include <protozero/pbf_writer.hpp>
#include <vector>

namespace fusewright::fuzz {
namespace {

template <class Items>
auto pick(const Items& items, Random& random) {
  return items[random() % items.size()];
}

int64_t awkward_integer(Random& random) {
  constexpr auto kLarge =
      std::to_array<int64_t>({255, 1 << 24, INT32_MAX, INT32_MIN, int64_t{1} << 32, int64_t{1} << 40, int64_t{1} << 62,
                              INT64_MAX, INT64_MIN, INT64_MIN + 1});
  if (random() % 3 == 0) return pick(kLarge, random);
  return random() % 3 == 0 ? static_cast<int64_t>(random() % 30) : static_cast<int64_t>(random() % 9) - 3;
}

float awkward_float(Random& random) {
  return pick(std::to_array<float>({0, -1, 0.3F, 1e-40F, 3e9F, -1e30F, INFINITY, -INFINITY, NAN}), random);
}

template <class Number>
void overwrite(std::string& bytes, Number number, Random& random) {
  if (bytes.size() >= sizeof number)
    std::memcpy(&bytes[random() % (bytes.size() / sizeof number) * sizeof number], &number, sizeof number);
}

/// A field of a message, as it is stored from its tag on.
struct Field {
  uint32_t number;
  protozero::pbf_wire_type type;
  std::string stored;
  std::string payload;
};

/// None if the bytes are not a message.
std::vector<Field> fields_of(const std::string& message) {
  std::vector<Field> fields;
  try {
    protozero::pbf_reader reader(message);
    for (const char* start = message.data(); reader.next(); start = reader.data().data()) {
      Field& field = fields.emplace_back(Field{reader.tag(), reader.wire_type()});
      if (field.type == protozero::pbf_wire_type::length_delimited) {
        field.payload = reader.get_string();
      } else {
        reader.skip();
      }
      field.stored.assign(start, reader.data().data());
    }
  } catch (const protozero::exception&) {
    fields.clear();
  }
  return fields;
}

/// How likely a field is to be chosen: numbers and what holds them matter more than names.
double weight_of(const Field& field) {
  if (field.type != protozero::pbf_wire_type::length_delimited) return 8;
  const bool is_name = std::ranges::all_of(field.payload, [](char letter) { return letter >= ' ' && letter <= '~'; });
  return is_name ? 1 : std::min(static_cast<double>(field.payload.size()), 400.0);
}

std::string changed(const Field& field, Random& random) {
  std::string stored;
  protozero::pbf_writer writer(stored);
  if (field.type == protozero::pbf_wire_type::varint) {
    writer.add_int64(field.number, awkward_integer(random));
  } else if (field.type == protozero::pbf_wire_type::fixed32) {
    writer.add_float(field.number, awkward_float(random));
  } else {
    writer.add_string(field.number, mutate_message(field.payload, random));
  }
  return stored;
}

}  // namespace

std::string mutate_bytes(std::string bytes, Random& random) {
  if (bytes.empty()) return bytes;
  const size_t at = random() % bytes.size();
  switch (random() % 6) {
    case 0:
      return bytes.substr(0, at);
    case 1:
      return bytes.erase(at, 1 + random() % 8);
    case 2:
      return bytes.insert(at, bytes.substr(random() % bytes.size(), 1 + random() % 16));
    case 3:
      return bytes.replace(std::min(bytes.find_first_of("0123456789", at), at + 40) % bytes.size(), 1,
                           std::to_string(awkward_integer(random)));
    case 4:
      overwrite(bytes, static_cast<int32_t>(awkward_integer(random)), random);
      return bytes;
    default:
      bytes[at] = static_cast<char>(random());
      return bytes;
  }
}

std::string mutate_message(const std::string& message, Random& random) {
  std::vector<Field> fields = fields_of(message);
  if (fields.empty()) {
    std::string elements = message;
    if (random() % 4 == 0) {
      overwrite(elements, awkward_float(random), random);
    } else if (random() % 4 == 0) {
      overwrite(elements, static_cast<int32_t>(awkward_integer(random)), random);
    } else {
      overwrite(elements, awkward_integer(random), random);
    }
    return elements == message ? "" : elements;
  }
  std::vector<double> weights;
  weights.reserve(fields.size());
  for (const Field& field : fields) weights.push_back(weight_of(field));
  Field& chosen = fields[std::discrete_distribution<size_t>(weights.begin(), weights.end())(random)];
  switch (random() % 24) {
    case 0:
      chosen.stored.clear();
      break;
    case 1:
      chosen.stored += chosen.stored;
      break;
    case 2:
      std::swap(chosen.stored, fields[random() % fields.size()].stored);
      break;
    default:
      chosen.stored = changed(chosen, random);
  }
  std::string joined;
  for (const Field& field : fields) joined += field.stored;
  return joined;
}

std::string mutate_json(const std::string& text, Random& random) {
  using nlohmann::json;
  json whole = json::parse(text, nullptr, /*allow_exceptions=*/false);
  if (!whole.is_structured() || whole.empty()) return text;
  std::vector<json*> values{&whole};
  for (size_t next = 0; next < values.size(); ++next) {
    if (!values[next]->is_structured()) continue;
    for (json& inner : *values[next]) values.push_back(&inner);
  }
  json* value = pick(values, random);
  // Most values are names, whose faults are found early.
  for (int tries = 0; tries < 3 && (value->is_string() || value->is_object()); ++tries) value = pick(values, random);
  if (random() % 8 == 0) {
    *value = json(*pick(values, random));
  } else if (value->is_array() && !value->empty()) {
    const size_t index = random() % value->size();
    random() % 2 == 0 ? value->erase(index) : value->push_back(json(value->at(index)));
  } else {
    *value = random() % 8 == 0 ? json(awkward_float(random)) : json(awkward_integer(random));
  }
  return whole.dump();
}

}  // namespace fusewright::fuzz
