#pragma once

#include <optional>

#include "fusewright/tensor.h"

namespace fusewright::prim {

/// A float16 or bfloat16 tensor as float32, at the speed of memory, as a model's weights need; nothing for other types.
std::optional<Tensor> widened_to_float32(const Tensor& tensor);

}  // namespace fusewright::prim
