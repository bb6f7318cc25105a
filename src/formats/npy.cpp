#include "formats/npy.h"

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <cstring>
#include <fstream>
#include <optional>
#include <system_error>

#include "base/check.h"
#include "base/mapped_file.h"
#include "base/numbers.h"
#include "formats/byte_reader.h"

namespace fusewright {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr std::string_view kMagic = "\x93NUMPY";

struct TypeCode {
  std::string_view code;
  DType type;
};
constexpr std::array<TypeCode, 14> kTypeCodes{{{"b1", DType::Bool},
                                               {"i1", DType::Int8},
                                               {"u1", DType::UInt8},
                                               {"i2", DType::Int16},
                                               {"u2", DType::UInt16},
                                               {"i4", DType::Int32},
                                               {"u4", DType::UInt32},
                                               {"i8", DType::Int64},
                                               {"u8", DType::UInt64},
                                               {"f2", DType::Float16},
                                               {"f4", DType::Float32},
                                               {"f8", DType::Float64},
                                               {"c8", DType::Complex64},
                                               {"c16", DType::Complex128}}};

struct Header {
  DType type;
  bool big_endian;
  bool fortran_order;
  Shape shape;
};

/// Parses the Python dictionary literal that describes the array.
class HeaderParser {
 public:
  explicit HeaderParser(std::string_view text) : rest_(text) {}

  Header parse() {
    std::optional<std::string_view> descriptor;
    std::optional<bool> fortran_order;
    std::optional<Shape> shape;
    expect("{");
    while (!accept("}")) {
      const std::string_view key = quoted();
      expect(":");
      if (key == "descr") {
        if (accept("[")) fail("it holds records, not numbers");
        descriptor = quoted();
      } else if (key == "fortran_order") {
        fortran_order = boolean();
      } else if (key == "shape") {
        shape = sizes();
      } else {
        fail("its header has the unknown key '{}'", key);
      }
      accept(",");
    }
    if (!descriptor || !fortran_order || !shape) fail("its header lacks 'descr', 'fortran_order' or 'shape'");
    return {type_of(*descriptor), descriptor->starts_with('>'), *fortran_order, *shape};
  }

 private:
  static DType type_of(std::string_view descriptor) {
    const std::string_view code = descriptor.substr(descriptor.find_first_of("<>|=") == 0 ? 1 : 0);
    if (code.starts_with('O')) fail("it holds pickled objects, which are never loaded");
    const auto found = std::ranges::find(kTypeCodes, code, &TypeCode::code);
    if (found == kTypeCodes.end()) fail_unsupported("elements of type '{}' are not supported", descriptor);
    return found->type;
  }

  void skip_spaces() { rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\n"), rest_.size())); }
  bool accept(std::string_view token) {
    skip_spaces();
    const bool found = rest_.starts_with(token);
    if (found) rest_.remove_prefix(token.size());
    return found;
  }
  void expect(std::string_view token) {
    if (!accept(token)) fail("its header is damaged: expected {}", token);
  }

  std::string_view quoted() {
    const std::string_view quote = accept("\"") ? "\"" : "'";
    if (quote == "'") expect(quote);
    const std::string_view text = rest_.substr(0, rest_.find(quote));
    rest_.remove_prefix(text.size());
    expect(quote);
    return text;
  }

  bool boolean() {
    if (accept("True")) return true;
    expect("False");
    return false;
  }

  Shape sizes() {
    Shape shape;
    expect("(");
    while (!accept(")")) {
      const auto [end, error] = std::from_chars(rest_.begin(), rest_.end(), shape.emplace_back());
      if (error != std::errc()) fail("its header is damaged: expected a size");
      rest_ = {end, rest_.end()};
      accept("L");  // Python 2 wrote long integers so.
      accept(",");
    }
    return shape;
  }

  std::string_view rest_;
};

/// Fills a row-major tensor from elements whose first axis varies fastest.
void copy_from_fortran_order(std::span<const char> elements, const Tensor& tensor) {
  const char* source = elements.data();
  Shape shape = tensor.shape();
  std::erase(shape, 1);
  const auto size = static_cast<int64_t>(size_of(tensor.type()));
  Shape strides(shape.size(), size);
  for (size_t axis = 1; axis < shape.size(); ++axis) strides[axis] = strides[axis - 1] * shape[axis - 1];
  Shape index(shape.size());
  for (int64_t element = 0; element < tensor.elements(); ++element) {
    std::memcpy(static_cast<char*>(tensor.data()) + element * size, source, size);
    for (size_t axis = shape.size(); axis-- > 0;) {
      if (++index[axis] < shape[axis]) {
        source += strides[axis];
        break;
      }
      source -= strides[axis] * (shape[axis] - 1);
      index[axis] = 0;
    }
  }
}

void swap_bytes(const Tensor& tensor) {
  auto* const bytes = static_cast<char*>(tensor.data());
  const size_t size = size_of(tensor.type()) / (is_complex(tensor.type()) ? 2 : 1);
  for (size_t start = 0; start < tensor.bytes(); start += size) std::reverse(bytes + start, bytes + start + size);
}

/// The header, and the bytes of the elements.
std::pair<Header, std::string_view> split_file(std::string_view bytes) {
  ByteReader reader(bytes);
  if (bytes.starts_with("\x80")) fail("it is a pickle, which is never loaded");
  if (!bytes.starts_with(kMagic)) fail("it is not a .npy file");
  reader.take(kMagic.size());
  const int version = static_cast<unsigned char>(reader.take(2)[0]);
  if (version < 1 || version > 3) fail("its format version {} is unknown", version);
  const std::string_view length_bytes = reader.take(version == 1 ? 2 : 4);
  uint32_t header_length = 0;
  std::memcpy(&header_length, length_bytes.data(), length_bytes.size());
  const Header header = HeaderParser(reader.take(header_length)).parse();
  return {header, reader.take(count_elements(header.shape) * size_of(header.type))};
}

}  // namespace

Tensor parse_npy(std::string_view bytes) {
  const auto [header, elements] = split_file(bytes);
  Tensor tensor(header.type, header.shape);
  if (header.fortran_order) {
    copy_from_fortran_order(elements, tensor);
  } else {
    std::memcpy(tensor.data(), elements.data(), elements.size());
  }
  if (header.big_endian) swap_bytes(tensor);
  if (header.type == DType::Bool) {
    for (uint8_t& element : tensor.as<uint8_t>()) element = element != 0 ? 1 : 0;
  }
  return tensor;
}

Tensor read_npy(const std::filesystem::path& path) {
  const MappedFile file(path);
  return in_context([&] { return fmt::format("cannot read '{}'", path.string()); },
                    [&] { return parse_npy(file.bytes()); });
}

Tensor map_npy(const std::filesystem::path& path) {
  const auto file = std::make_shared<const MappedFile>(path);
  return in_context([&] { return fmt::format("cannot read '{}'", path.string()); },
                    [&] {
                      const auto [header, elements] = split_file(file->bytes());
                      if (header.fortran_order || header.big_endian) return parse_npy(file->bytes());
                      return Tensor(header.type, header.shape, const_cast<char*>(elements.data()), file);
                    });
}

void write_npy(const std::filesystem::path& path, const Tensor& tensor) {
  const auto type = std::ranges::find(kTypeCodes, tensor.type(), &TypeCode::type);
  if (type == kTypeCodes.end()) fail("cannot write '{}': the format has no {}", path.string(), name_of(tensor.type()));
  std::string header = fmt::format("{{'descr': '<{}', 'fortran_order': False, 'shape': ({}{}), }}", type->code,
                                   fmt::join(tensor.shape(), ", "), tensor.shape().size() == 1 ? "," : "");
  // The magic, the version and the length come first, and the elements must start at a multiple of 64.
  constexpr int64_t kPreamble = kMagic.size() + 4;
  header.resize(round_up(kPreamble + std::ssize(header) + 1, 64) - kPreamble, ' ');
  header.back() = '\n';

  std::ofstream file(path, std::ios::binary);
  file << kMagic << '\1' << '\0' << static_cast<char>(header.size()) << static_cast<char>(header.size() >> 8) << header;
  file.write(static_cast<const char*>(tensor.data()), static_cast<std::streamsize>(tensor.bytes()));
  file.close();
  if (!file) fail("cannot write '{}': {}", path.string(), std::generic_category().message(errno));
}

}  // namespace fusewright
