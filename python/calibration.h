#pragma once

#include <nanobind/nanobind.h>

#include "loaded_model.h"

/// What `ptq_calibration_mode` needs of the module. Every function needs the GIL.
namespace fusewright::python {

void bind_calibration(nanobind::module_& module);

/// The model itself or, for one in int8 while calibration is on, its calibrator's recording.
Model model_to_run(LoadedModel& loaded);

}  // namespace fusewright::python
