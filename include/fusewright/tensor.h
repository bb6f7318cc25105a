#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

namespace fusewright {

enum class DType : uint8_t {
  Bool,
  Int8,
  UInt8,
  Int16,
  UInt16,
  Int32,
  UInt32,
  Int64,
  UInt64,
  Float16,
  BFloat16,
  Float32,
  Float64,
  // Each of these takes a byte, and lies in its low bits, as in the Python package ml_dtypes.
  Float8E4M3FN,
  Float8E4M3FNUZ,
  Float8E5M2,
  Float8E5M2FNUZ,
  Float8E8M0,
  Float6E2M3,
  Float6E3M2,
  Float4E2M1,
  Int4,
  UInt4,
  Int2,
  UInt2,
  Complex64,
  Complex128,
};

/// NumPy's or ml_dtypes' name for the type, such as "float32".
std::string_view name_of(DType type);
/// Bytes in one element.
size_t size_of(DType type);

using Shape = std::vector<int64_t>;

/// Where elements lie.
struct Device {
  enum class Kind : uint8_t { Cpu, Cuda };
  Kind kind = Kind::Cpu;
  int index = 0;

  bool is_cpu() const { return kind == Kind::Cpu; }
  bool operator==(const Device&) const = default;
};

/// A dense row-major array. Copies share the elements.
class Tensor {
 public:
  Tensor() = default;
  /// Allocates uninitialised elements. Throws `Error` for a negative or absurdly large shape.
  Tensor(DType type, Shape shape);
  /// Wraps memory that `owner` keeps alive or, without an owner, that outlives the tensor.
  Tensor(DType type, Shape shape, void* data, std::shared_ptr<const void> owner = {}, Device device = {});

  DType type() const { return type_; }
  const Shape& shape() const { return shape_; }
  int64_t elements() const { return elements_; }
  size_t bytes() const { return static_cast<size_t>(elements_) * size_of(type_); }
  Device device() const { return device_; }
  void* data() const { return data_; }

  /// The elements as `T`, which must be the C++ type of `type()`. Only for a tensor on the CPU.
  template <class T>
  std::span<T> as() const {
    return {static_cast<T*>(data_), static_cast<size_t>(elements_)};
  }

 private:
  DType type_ = DType::Float32;
  Device device_;
  Shape shape_{0};
  int64_t elements_ = 0;
  void* data_ = nullptr;
  std::shared_ptr<const void> owner_;
};

}  // namespace fusewright
