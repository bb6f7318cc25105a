#pragma once

#include <nanobind/nanobind.h>

namespace fusewright::python {

/// Adds `WeightWatch`, which tells on each call whether PyTorch's frozen weights have changed.
void bind_weight_watch(nanobind::module_& module);

}  // namespace fusewright::python
