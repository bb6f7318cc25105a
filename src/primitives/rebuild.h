#pragma once

#include <functional>

#include "primitives/builder.h"

namespace fusewright::prim {

/// Makes a program again, in order and with its origins and names. `make` gives the new value of each instruction,
/// from the new values of its operands.
Program rebuild(const Program& program, Builder& builder,
                const std::function<Value(ValueId instruction, std::span<const Value> operands)>& make);

}  // namespace fusewright::prim
