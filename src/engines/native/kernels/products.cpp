#include "engines/native/kernels/products.h"

#include <fmt/format.h>

#include <algorithm>

#include "engines/native/codegen/lanes.h"

namespace fusewright::native {

using ir::Value;

int64_t Products::elements_per_word() const {
  if (precision == Precision::Int8) return 4;
  return precision == Precision::Int16 || precision == Precision::BFloat16 ? 2 : 1;
}

int64_t Products::weight_bytes(int64_t words) const {
  if (is_grouped()) return words * elements_per_word() * groups.bits / 8 + words / groups.words * kGroupTermBytes;
  switch (precision) {
    case Precision::Int8Weights:
      return words;
    case Precision::Int16Weights:
    case Precision::Float16:
    case Precision::BFloat16Weights:
      return 2 * words;
    default:
      return kWord * words;
  }
}

std::string Products::describe() const {
  return fmt::format("{}{}{}{}", paired ? "paired " : "", of_codes ? "coded " : "",
                     is_grouped() ? fmt::format("{}-bit/{} ", groups.bits, groups.words * elements_per_word()) : "",
                     precision == Precision::Float32
                         ? ""
                         : fmt::format("{} ", name_of(has_short_blocks ? Precision::Int16Fine : precision)));
}

Value Products::load_weights(ir::Address address) const {
  const auto load = [&](DType type) { return ir::load(address, type, ir::target().lanes); };
  switch (precision) {
    case Precision::Float16:
      return ir::convert(load(DType::Float16), DType::Float32);
    case Precision::BFloat16Weights:
      return ir::reinterpret(ir::convert(load(DType::UInt16), DType::UInt32) << 16, DType::Float32);
    case Precision::Int16Weights:
      return ir::convert(ir::convert(load(DType::Int16), DType::Int32), DType::Float32);
    case Precision::Int8Weights:
      return ir::convert(ir::convert(load(DType::Int8), DType::Int32), DType::Float32);
    default:
      return load(word_type());
  }
}

Value Products::step(Value a, Value b, Value sum) const {
  switch (precision) {
    case Precision::Int8:
      return ir::target_intrinsic("x86.avx512.vpdpbusd.512", DType::Int32, {{sum, a, b}});
    case Precision::BFloat16:
      return ir::target_intrinsic("x86.avx512bf16.dpbf16ps.512", DType::Float32, {{sum, a, b}});
    case Precision::Int16:
      if (ir::target().has_integer_dot)
        return ir::target_intrinsic("x86.avx512.vpdpwssd.512", DType::Int32, {{sum, a, b}});
      if (ir::target().lanes < 8) return sum + (a >> 16) * (b >> 16) + (a << 16 >> 16) * (b << 16 >> 16);
      return ir::add_in_place(
          sum, ir::target_intrinsic(ir::target().lanes == 16 ? "x86.avx512.pmaddw.d.512" : "x86.avx2.pmadd.wd",
                                    DType::Int32, {{a, b}}));
    default:
      return ir::multiply_add(a, b, sum);
  }
}

Value Products::add(Value a, Value b) const {
  if (precision == Precision::Float32) return a + b;
  return ir::reinterpret(ir::reinterpret(a, DType::Int16) + ir::reinterpret(b, DType::Int16), DType::Int32);
}

std::vector<Precision> lower_precisions(const Target& target) {
  std::vector<Precision> precisions{Precision::Int16Weights, Precision::Int8Weights, Precision::BFloat16Weights};
  // AVX2 and all above it multiply pairs of int16 and convert float16.
  if (target.lanes >= 8)
    precisions.insert(precisions.end(), {Precision::Int16, Precision::Int16Fine, Precision::Float16});
  if (target.has_bfloat16_dot) precisions.push_back(Precision::BFloat16);
  if (target.has_integer_dot) precisions.insert(precisions.end(), {Precision::Int8, Precision::Int8Static});
  return precisions;
}

bool is_integer_precision(Precision precision) {
  return precision == Precision::Int16 || precision == Precision::Int16Fine || precision == Precision::Int8 ||
         precision == Precision::Int8Static;
}

bool has_precision(const Target& target, Precision lower) {
  return std::ranges::count(lower_precisions(target), lower) > 0;
}

}  // namespace fusewright::native
