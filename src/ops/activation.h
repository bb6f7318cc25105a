#pragma once

#include "ops/call.h"

/// The activations that other ops end in.
namespace fusewright::ops {

Value leaky_relu(Call& call, Value x);
Value swish(Value x, double alpha = 1);
/// GELU by its tanh approximation.
Value fast_gelu(Value x);
/// Applies the op that the attribute "activation" names, if any, with the values of its attributes in order.
Value fused_activation(Call& call, Value x, const std::vector<float>& parameters);

}  // namespace fusewright::ops
