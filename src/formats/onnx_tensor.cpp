#include "formats/onnx_tensor.h"

#include <algorithm>
#include <charconv>
#include <cstring>
#include <utility>

#include "base/check.h"
#include "base/number_formats.h"
#include "base/numbers.h"
#include "formats/onnx_fields.h"
#include "formats/onnx_wire.h"
#include "graph/element_type.h"

namespace fusewright::onnx {
namespace {

namespace fs = std::filesystem;

constexpr int64_t kExternalLocation = 1;

enum SparseField : uint8_t { kSparseValues = 1, kSparseIndices = 2, kSparseDims = 3 };
/// For all of a model's sparse tensors, whose size in the file says nothing of it.
constexpr size_t kMostDensifiedBytes = size_t{1} << 30;

/// The repeated field that holds elements of a type.
std::pair<TensorField, Encoding> typed_field(DType type) {
  switch (type) {
    case DType::Float32:
    case DType::Complex64:
      return {kFloatData, Encoding::Fixed32};
    case DType::Float64:
    case DType::Complex128:
      return {kDoubleData, Encoding::Fixed64};
    case DType::Int64:
      return {kInt64Data, Encoding::Varint};
    case DType::UInt32:
    case DType::UInt64:
      return {kUInt64Data, Encoding::Varint};
    default:
      return {kInt32Data, Encoding::Varint};
  }
}

/// Engines rely on a bool being 0 or 1.
Storage canonical_bools(const Storage& elements) {
  const auto is_stray = [](char byte) { return byte != 0 && byte != 1; };
  if (std::ranges::none_of(elements.bytes, is_stray)) return elements;
  std::string copy(elements.bytes);
  std::ranges::replace_if(copy, is_stray, 1);
  return Storage::of(std::move(copy));
}

/// Gives each element a byte. They lie end to end, from the lowest bit of the first byte on.
Storage unpack(const Storage& packed, int64_t count, int bits) {
  const auto byte = [&](size_t index) {
    return index < packed.bytes.size() ? static_cast<uint8_t>(packed.bytes[index]) : 0U;
  };
  std::string elements(count, 0);
  for (size_t position = 0; char& element : elements) {
    const unsigned pair = byte(position / 8) | (byte(position / 8 + 1) << 8);
    element = static_cast<char>((pair >> (position % 8)) & ((1U << bits) - 1));
    position += bits;
  }
  packed.as_constant().release_pages();
  return Storage::of(std::move(elements));
}

Constant as_weights(const Storage& elements, DType type, Shape shape) {
  return {Tensor(type, std::move(shape), const_cast<char*>(elements.bytes.data()), elements.owner), elements.file,
          /*in_graph=*/true};
}

size_t parse_byte_count(std::string_view key, std::string_view text) {
  size_t count = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), count);
  if (error != std::errc() || end != text.data() + text.size()) {
    fail("external data's {} '{}' is not a number of bytes", key, text);
  }
  return count;
}

bool is_inside(const fs::path& file, const fs::path& folder) {
  return std::ranges::mismatch(folder, file).in1 == folder.end();
}

fs::path follow_links(const fs::path& path) {
  std::error_code error;
  fs::path target = fs::canonical(path, error);
  if (error) fail("cannot read '{}': {}", path.string(), error.message());
  return target;
}

}  // namespace

Storage Storage::of(std::string bytes) {
  const auto owner = std::make_shared<const std::string>(std::move(bytes));
  return {*owner, owner};
}

TensorReader::TensorReader(Storage model, ExternalData external)
    : content_{std::move(model)}, locations_(std::move(external.locations)) {
  for (std::string& file : external.files) content_.push_back(Storage::of(std::move(file)));
  for (const auto& [location, index] : locations_) {
    if (index == 0 || index >= content_.size()) fail("external data '{}' is not given", location);
  }
}

void TensorReader::record_content(Graph& graph) const {
  for (const Storage& part : content_) {
    graph.content.push_back(part.as_constant());
    if (part.file != nullptr) graph.files.emplace_back(part.owner, part.file);
  }
  graph.external_locations = locations_;
}

std::string_view TensorReader::name(std::string_view tensor) { return find_bytes(tensor, kName); }

Constant TensorReader::read(std::string_view tensor) {
  const DType type = element_type(find_integer(tensor, kDataType));
  Shape shape = find_numbers<int64_t>(tensor, kDims);
  const int64_t count = count_elements(shape);
  int bits = bits_of(type);
  const auto bytes = [&] { return static_cast<size_t>(ceil_div(count * bits, 8)); };

  Storage elements;
  if (find_integer(tensor, kDataLocation) == kExternalLocation) {
    elements = read_external_elements(tensor, bytes());
  } else if (const std::string_view raw = find_bytes(tensor, kRawData); !raw.empty()) {
    elements = content_.front().part(raw);
  } else {
    elements = read_typed_elements(tensor, type);
    if (bits == 6) bits = 8;  // Unlike other short types, these are not packed in the typed field.
  }
  if (elements.bytes.size() != bytes()) {
    fail("{}[{}] needs {} bytes of data, but has {}", name_of(type), fmt::join(shape, ","), bytes(),
         elements.bytes.size());
  }
  if (bits < 8) elements = unpack(elements, count, bits);
  if (type == DType::Bool) elements = canonical_bools(elements);
  return as_weights(elements, type, std::move(shape));
}

std::string_view TensorReader::sparse_name(std::string_view sparse) { return name(find_bytes(sparse, kSparseValues)); }

Constant TensorReader::read_sparse(std::string_view sparse) {
  const Tensor values = read(find_bytes(sparse, kSparseValues)).tensor;
  const Tensor indices = read(find_bytes(sparse, kSparseIndices)).tensor;
  const Shape shape = find_numbers<int64_t>(sparse, kSparseDims);
  const size_t size = size_of(values.type());
  densified_bytes_ += count_elements(shape) * size;
  if (densified_bytes_ > kMostDensifiedBytes) fail("the sparse tensors are past the limit of 1 GiB when dense");
  // An element has one index for each axis, or one in all.
  const Shape indexed = indices.shape().size() == 2 ? shape : Shape{count_elements(shape)};
  if (indices.type() != DType::Int64 || indices.elements() != values.elements() * std::ssize(indexed)) {
    fail("the sparse tensor's {} values do not fit its indices", values.elements());
  }
  std::string elements(count_elements(shape) * size, 0);
  const auto* next = static_cast<const char*>(indices.data());
  for (int64_t value = 0; value < values.elements(); ++value) {
    int64_t place = 0;
    for (const int64_t extent : indexed) {
      int64_t index = 0;
      std::memcpy(&index, std::exchange(next, next + sizeof index), sizeof index);
      if (index < 0 || index >= extent) fail("sparse index {} is out of range for a size of {}", index, extent);
      place = place * extent + index;
    }
    std::memcpy(&elements[place * size], static_cast<const char*>(values.data()) + value * size, size);
  }
  return as_weights(Storage::of(std::move(elements)), values.type(), shape);
}

Storage TensorReader::read_typed_elements(std::string_view tensor, DType type) const {
  const auto [number, encoding] = typed_field(type);
  std::vector<std::string_view> runs;
  for (Fields fields(tensor); const std::optional<Field> field = fields.next();) {
    if (field->number() == number) runs.push_back(field->numbers(encoding));
  }
  if (encoding != Encoding::Varint && runs.size() == 1) return content_.front().part(runs[0]);

  std::string elements;
  for (std::string_view run : runs) {
    if (encoding != Encoding::Varint) {
      elements += run;
      continue;
    }
    while (!run.empty()) {
      // The low bytes are the element, also for 16-bit floats, which are stored as their bits.
      const int64_t value = take_varint(run);
      elements.append(reinterpret_cast<const char*>(&value), size_of(type));
    }
  }
  return Storage::of(std::move(elements));
}

Storage TensorReader::read_external_elements(std::string_view tensor, size_t expected_bytes) {
  std::string location;
  size_t offset = 0;
  size_t length = expected_bytes;
  for (const std::string_view entry : find_all(tensor, kExternalData)) {
    const auto [key, value] = read_entry(entry);
    if (key == "location") location = value;
    if (key == "offset") offset = parse_byte_count(key, value);
    if (key == "length") length = parse_byte_count(key, value);
  }
  const Storage& file = external_file(location);
  const size_t size = file.bytes.size();
  if (offset > size || length > size - offset) {
    fail("external data '{}' is truncated: it has {} bytes, but {} are wanted from offset {}", location, size, length,
         offset);
  }
  return file.part(file.bytes.substr(offset, length));
}

const Storage& TensorReader::external_file(const std::string& location) {
  if (!locations_.contains(location)) {
    const auto [mapped, is_new] = mapped_.emplace(resolve(location), content_.size());
    if (is_new) content_.push_back(Storage::of(std::make_shared<const MappedFile>(mapped->first)));
    locations_.emplace(location, mapped->second);
  }
  return content_[locations_.at(location)];
}

fs::path TensorReader::resolve(const std::string& location) const {
  if (!path_) fail("external data '{}' cannot be found for a model given as bytes; pass the model's path", location);
  if (location.empty()) fail("external data has no location");
  if (location.find('\0') != std::string::npos) fail("the location of external data holds a null character");
  const fs::path relative = fs::path(location).lexically_normal();
  if (relative.is_relative() && *relative.begin() != "..") {
    const fs::path folder = follow_links(fs::absolute(*path_).parent_path());
    fs::path target = follow_links(folder / relative);
    // A Hugging Face cache links both the model and its data into one folder of blobs.
    if (is_inside(target, folder) || is_inside(target, follow_links(*path_).parent_path())) return target;
  }
  fail("external data '{}' lies outside the model's folder", location);
}

}  // namespace fusewright::onnx
