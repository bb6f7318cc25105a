#include "compare/stored_tensor.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <map>

#include "compare/status.h"
#include "metrics/widen.h"
#include "primitives/elements.h"

namespace fusewright::compare {
namespace {

enum : uint8_t { kRawBytes = 0, kUInt1 = 29, kHiFloat8 = 33 };

DType type_of(int64_t code) {
  using enum DType;
  static const std::map<int64_t, DType> kTypes{
      {kRawBytes, Int8},  {1, Float32},     {2, Float16},      {3, Int8},   {4, UInt8},     {5, Int16},
      {6, UInt16},        {7, Int32},       {8, Int64},        {9, UInt32}, {10, UInt64},   {11, Bool},
      {12, Float64},      {16, Complex64},  {17, Complex128},  {23, Int64}, {27, BFloat16}, {kUInt1, UInt8},
      {kHiFloat8, UInt8}, {34, Float8E5M2}, {35, Float8E4M3FN}};
  const auto found = kTypes.find(code);
  if (found == kTypes.end()) refuse(Status::BadType, "the element type {} is not supported", code);
  return found->second;
}

/// By their numbers, of which 28 and 35 are unused. The last is number 255.
// clang-format off
constexpr auto kLayouts = std::to_array<std::string_view>({
    "NCHW", "NHWC", "ND", "NC1HWC0", "FRACTAL_Z", "NC1C0HWPAD", "NHWC1C0", "FSR_NCHW", "FRACTAL_DECONV", "C1HWNC0",
    "FRACTAL_DECONV_TRANSPOSE", "FRACTAL_DECONV_SP_STRIDE_TRANS", "NC1HWC0_C04", "FRACTAL_Z_C04", "CHWN",
    "DECONV_SP_STRIDE8_TRANS", "HWCN", "NC1KHKWHWC0", "BN_WEIGHT", "FILTER_HWCK", "LOOKUP_LOOKUPS", "LOOKUP_KEYS",
    "LOOKUP_VALUE", "LOOKUP_OUTPUT", "LOOKUP_HITS", "C1HWNCoC0", "MD", "NDHWC", "", "FRACTAL_NZ", "NCDHW", "DHWCN",
    "NDC1HWC0", "FRACTAL_Z_3D", "CN", "", "DHWNC", "FRACTAL_Z_3D_TRANSPOSE", "FRACTAL_ZN_LSTM", "FRACTAL_Z_G",
    "RESERVED", "ALL", "NULL", "ND_RNN_BIAS", "FRACTAL_ZN_RNN", "YUV", "YUV_A", "MAX"});
// clang-format on

std::string_view layout_of(int64_t code) {
  if (code == 255) return kLayouts.back();
  if (code < 0 || code >= std::ssize(kLayouts) - 1 || kLayouts[code].empty()) {
    refuse(Status::BadLayout, "the layout {} is unknown", code);
  }
  return kLayouts[code];
}

/// After the sign, a prefix gives the width of the exponent, which is a sign and a magnitude under an implicit one.
double from_hifloat8(uint8_t code) {
  const unsigned bits = code & 0x7fU;
  const double sign = code == bits ? 1 : -1;
  if (bits == 0) return code == 0 ? 0 : NAN;
  if (bits == 0x6f) return sign * INFINITY;
  if (bits < 0x08) return std::ldexp(sign, static_cast<int>(bits) - 23);
  const int width = bits >= 0x60 ? 4 : std::bit_width(bits) - 4;
  const int fraction_width = std::min(5 - width, 3);
  int exponent = 0;
  if (width > 0) {
    const int top = 1 << (width - 1);
    const int field = static_cast<int>(bits >> fraction_width);
    exponent = ((field & top) != 0 ? -1 : 1) * (top | (field & (top - 1)));
  }
  const unsigned one = 1U << fraction_width;
  return std::ldexp(sign * (one | (bits & (one - 1))), exponent - fraction_width);
}

DType numpy_type(DType type) {
  if (type == DType::BFloat16) return DType::Float32;
  return is_float(type) && is_storage_type(type) ? DType::Float64 : type;
}

}  // namespace

std::string_view StoredTensor::decoded_type_name() const { return name_of(numpy_type(tensor.type())); }

StoredTensor decode(const ascend::TensorRecord& record, HiFloat8 hifloat8) {
  const std::string_view payload = record.payload;
  Shape shape = record.shape.empty() ? Shape{1} : record.shape;
  if (record.type == kRawBytes) shape = {std::ssize(payload)};
  const int64_t count = count_elements(shape);
  const DType type = count == 0 ? DType::Float64 : type_of(record.type);
  const size_t needed = record.type == kUInt1 ? ceil_div(count, 8) : count * size_of(type);
  if (payload.size() < needed) {
    fail("a tensor of shape [{}] has {} bytes, but needs {}", fmt::join(shape, ","), payload.size(), needed);
  }
  StoredTensor stored{Tensor(type, shape, const_cast<char*>(payload.data()), record.owner),
                      record.type == kHiFloat8 ? "hifloat8" : name_of(type), layout_of(record.layout),
                      record.original_shape, record.groups};
  if (record.type == kUInt1 && count > 0) {
    stored.tensor = Tensor(type, shape);
    for (int64_t i = 0; i < count; ++i) stored.tensor.as<uint8_t>()[i] = (payload[i / 8] >> (7 - i % 8)) & 1;
  } else if (record.type == kHiFloat8 && hifloat8 == HiFloat8::Decode) {
    stored.tensor = Tensor(DType::Float64, shape);
    std::ranges::transform(payload.substr(0, count), stored.tensor.as<double>().begin(), from_hifloat8);
  }
  return stored;
}

Tensor numpy_copy(const Tensor& tensor) {
  Tensor copy(numpy_type(tensor.type()), tensor.shape());
  if (copy.type() == tensor.type()) {
    std::copy_n(static_cast<const std::byte*>(tensor.data()), tensor.bytes(), static_cast<std::byte*>(copy.data()));
    return copy;
  }
  const View view(tensor);
  std::array<double, kWidenedPiece> numbers;
  for (int64_t start = 0; start < tensor.elements(); start += kWidenedPiece) {
    const Range piece{start, std::min(tensor.elements(), start + kWidenedPiece)};
    widen(view, piece, 1, numbers.data());
    prim::store_elements<double>(copy.type(), prim::element_address(copy, start), 1,
                                 std::span(numbers).first(piece.size()));
  }
  return copy;
}

Tensor in_numpy_type(const Tensor& tensor) {
  return numpy_type(tensor.type()) == tensor.type() ? tensor : numpy_copy(tensor);
}

bool is_layout_name(std::string_view name) { return !name.empty() && std::ranges::count(kLayouts, name) > 0; }

std::string_view overflow_verdict(const Tensor& tensor) {
  if (tensor.type() != DType::Float16) return "NaN";
  constexpr int16_t kLargestFinite = 0x7bff;
  int16_t largest = 0;
  for (int64_t i = 0; i < tensor.elements(); ++i) {
    int16_t bits = 0;
    std::memcpy(&bits, static_cast<const char*>(tensor.data()) + i * sizeof bits, sizeof bits);
    largest = std::max(largest, static_cast<int16_t>(bits & 0x7fff));
  }
  return largest >= kLargestFinite ? "YES" : "NO";
}

}  // namespace fusewright::compare
