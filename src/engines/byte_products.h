#pragma once

namespace fusewright {

/// Whether libraries multiply unsigned by signed bytes on this CPU with an instruction that clips sums of two products
/// to 16 bits. That makes a quantised layer wrong by a tenth.
inline bool byte_products_saturate() {
#ifdef __x86_64__
  return !__builtin_cpu_supports("avx512vnni") && !__builtin_cpu_supports("avxvnni");
#else
  return false;
#endif
}

}  // namespace fusewright
