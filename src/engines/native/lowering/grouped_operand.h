#pragma once

#include "engines/native/kernels/scaled_products.h"
#include "engines/native/lowering/coded.h"

/// The right operand of a matmul of floats with weights that the model has quantised.
namespace fusewright::native {

/// Whether b is one constant matrix that the tiles can decode for themselves.
bool can_group(const StageBuilder& builder, const Coded& b);
/// int16 if the model or the layer's precision allows it, and otherwise float32.
Products grouped_products(StageBuilder& builder, const Coded& b);
BufferId grouped_weights(StageBuilder& builder, const Coded& b, const ScaledFormat& format);

}  // namespace fusewright::native
