#pragma once

#include <nanobind/nanobind.h>

namespace fusewright::python {

/// What engines and ops in Python need, and the finding of packages for those in C++.
void bind_extension(nanobind::module_& module);

}  // namespace fusewright::python
