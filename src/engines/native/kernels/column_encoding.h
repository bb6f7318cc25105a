#pragma once

#include <cmath>

#include "engines/native/kernels/scaled_products.h"

namespace fusewright::native {

/// Neighbouring columns of a panel, which the compiler keeps in one vector on any CPU.
using Columns = float __attribute__((vector_size(16), aligned(4), may_alias));
using ColumnWords = int32_t __attribute__((vector_size(16), aligned(4), may_alias));
constexpr int64_t kColumnsTogether = 4;

inline Columns magnitude(Columns x) { return reinterpret_cast<Columns>(reinterpret_cast<ColumnWords>(x) & INT32_MAX); }
inline Columns larger(Columns a, Columns b) { return a > b ? a : b; }
/// The power of two at or below x, kept normal so that its reciprocal exists.
inline float power_below(float x) { return std::ldexp(1.0F, std::ilogb(std::max(x, 0x1p-126F))); }

struct ColumnTerms {
  Columns correction;  ///< Of the products' sum type if they are paired; for int8, the column's sum.
  Columns scale;
};

/// Writes one block of some columns as words, `pitch` bytes apart. `weights` holds the block's depth, scaled so that
/// their squares cannot overflow, and is used up.
ColumnTerms encode_columns(const ScaledFormat& format, const ScaledFormat::Block& block, std::vector<Columns>& weights,
                           std::byte* words, int64_t pitch);

}  // namespace fusewright::native
