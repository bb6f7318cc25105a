#pragma once

#include "flow/variant.h"

namespace fusewright::flow {

/// A caller may place an output on an input. This gives new memory to each such output that the binding's plan cannot
/// compute there. The CPU and the GPUs have one space of addresses.
void move_off_inputs(const Binding& binding, std::span<const Slot> inputs, std::span<Tensor> outputs, OutputPool& pool);

}  // namespace fusewright::flow
