#pragma once

#include "engines/native/codegen/ir.h"

/// The functions of C's maths library, with its special cases, for float32 and float64 and any number of lanes.
namespace fusewright::native::ir {

// In maths_exponential.cpp.
Value exp(Value x);
Value expm1(Value x);
/// May give zero for a subnormal result.
Value sigmoid(Value x);
Value log(Value x);
Value log1p(Value x);
/// log(exp(a) + exp(b)).
Value log_add_exp(Value a, Value b);
/// Exact where the result is a float.
Value pow(Value base, Value exponent);

// In maths_hyperbolic.cpp.
Value sinh(Value x);
Value cosh(Value x);
Value tanh(Value x);
Value asinh(Value x);
Value acosh(Value x);
Value atanh(Value x);
Value erf(Value x);

// In maths_periodic.cpp.
Value sin(Value x);
Value cos(Value x);
Value tan(Value x);
Value asin(Value x);
Value acos(Value x);
Value atan(Value x);
/// Exact.
Value fmod(Value dividend, Value divisor);

/// exp(x) / 2, which is finite a little further than exp(x).
Value half_exp(Value x);

}  // namespace fusewright::native::ir
