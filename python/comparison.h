#pragma once

#include <nanobind/nanobind.h>

namespace fusewright::python {

/// Adds `metrics`, and lends the commands of msaccucmp this interpreter.
void bind_comparison(nanobind::module_& module);

}  // namespace fusewright::python
