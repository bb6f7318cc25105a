#pragma once

#include <nanobind/nanobind.h>

namespace fusewright::python {

/// Adds `TorchCall`, which runs a model on PyTorch's tensors where they lie. It reaches them through their Python
/// methods, so it needs neither PyTorch's headers nor its libraries.
void bind_torch_call(nanobind::module_& module);

}  // namespace fusewright::python
