#pragma once

#include "engines/native/codegen/ir.h"

/// Converts between elements as they are stored and as they are held in registers.
namespace fusewright::native::ir {

// Of a float32.
constexpr int kMantissaBits = 23;
constexpr int kExponentBias = 127;

inline Value is_nan(Value x) { return ~equal(x, x); }

/// Short floats are held as float32, short integers as 8-bit ones, and complex numbers as their bits.
DType register_type(DType type);
/// The unsigned integer of an element's size.
DType bits_type(DType type);
/// The bits that store a register's value as `type`. Floats round to the nearest, and integers wrap.
Value to_bits(Value x, DType type);
Value from_bits(Value bits, DType type);

}  // namespace fusewright::native::ir
