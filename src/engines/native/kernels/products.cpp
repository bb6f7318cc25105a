#include "engines/native/kernels/products.h"

namespace fusewright::native {

using ir::Value;

int64_t Products::elements_per_word() const {
  if (precision == Precision::Int8) return 4;
  return precision == Precision::Int16 || precision == Precision::BFloat16 ? 2 : 1;
}

std::string Products::describe() const {
  const std::string pairing = paired ? "paired " : "";
  return precision == Precision::Float32 ? pairing : pairing + std::string(name_of(precision)) + " ";
}

Value Products::load_weights(ir::Address address) const {
  if (precision != Precision::Float16) return ir::load(address, word_type(), ir::target().lanes);
  return ir::convert(ir::load(address, DType::Float16, ir::target().lanes), DType::Float32);
}

Value Products::step(Value a, Value b, Value sum) const {
  switch (precision) {
    case Precision::Int8:
      return ir::target_intrinsic("x86.avx512.vpdpbusd.512", DType::Int32, {{sum, a, b}});
    case Precision::BFloat16:
      return ir::target_intrinsic("x86.avx512bf16.dpbf16ps.512", DType::Float32, {{sum, a, b}});
    case Precision::Int16:
      if (ir::target().has_integer_dot) return ir::target_intrinsic("x86.avx512.vpdpwssd.512", DType::Int32, {{sum, a, b}});
      return sum + ir::target_intrinsic(ir::target().lanes == 16 ? "x86.avx512.pmaddw.d.512" : "x86.avx2.pmadd.wd",
                                        DType::Int32, {{a, b}});
    default:
      return ir::multiply_add(a, b, sum);
  }
}

Value Products::add(Value a, Value b) const {
  if (precision == Precision::Float32) return a + b;
  return ir::reinterpret(ir::reinterpret(a, DType::Int16) + ir::reinterpret(b, DType::Int16), DType::Int32);
}

std::vector<Precision> lower_precisions(const Target& target) {
  std::vector<Precision> precisions;
  // AVX2 and all above it multiply pairs of int16 and convert float16.
  if (target.lanes >= 8) precisions = {Precision::Int16, Precision::Float16};
  if (target.has_bfloat16_dot) precisions.push_back(Precision::BFloat16);
  if (target.has_integer_dot) precisions.push_back(Precision::Int8);
  return precisions;
}

}  // namespace fusewright::native
