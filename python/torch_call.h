#pragma once

#include <nanobind/nanobind.h>

namespace fusewright::python {

/// Adds `TorchCall`, which runs a model on PyTorch's tensors where they lie. It reaches them through their Python
/// methods, so it needs neither PyTorch's headers nor its libraries.
void bind_torch_call(nanobind::module_& module);

/// A string by which attributes are found quickly.
nanobind::str interned(const char* text);
/// That of the first element of a tensor of PyTorch's.
std::byte* address_of(nanobind::handle tensor);

}  // namespace fusewright::python
