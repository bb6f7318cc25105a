#include "calibration.h"

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string_view.h>

#include <algorithm>

#include "base/check.h"
#include "fusewright/calibration.h"
#include "interrupts.h"

namespace nb = nanobind;

namespace fusewright::python {
namespace {

struct Mode {
  struct Entry {
    nb::object model;
    Calibrator calibrator;
  };
  CalibrationMethod method;
  std::vector<Entry> entries;
};

/// Null while calibration is off. Never destroyed at exit, when Python has gone.
Mode*& mode() {
  static Mode* present = nullptr;
  return present;
}

void begin_calibration(std::string_view method) {
  if (mode() != nullptr) fail("ptq_calibration_mode is already on, and cannot nest");
  mode() = new Mode{parse_calibration_method(method)};
}

void end_calibration(bool succeeded, const std::optional<std::filesystem::path>& folder) {
  const std::unique_ptr<Mode> ended(std::exchange(mode(), nullptr));
  if (!succeeded) return;
  if (ended->entries.empty())
    fail("nothing was calibrated: no model with precision=\"int8\" ran in ptq_calibration_mode");
  for (const Mode::Entry& entry : ended->entries) {
    if (!entry.calibrator.has_scales()) continue;
    nb::cast<LoadedModel&>(entry.model).replace(without_gil([&] { return entry.calibrator.calibrated(); }));
    if (folder) without_gil([&] { entry.calibrator.save(*folder); });
  }
}

}  // namespace

void bind_calibration(nb::module_& module) {
  module.def("begin_calibration", begin_calibration);
  module.def("end_calibration", end_calibration, nb::arg("succeeded"), nb::arg("folder").none());
}

Model model_to_run(LoadedModel& loaded) {
  if (mode() == nullptr || !loaded.is_in_int8()) return loaded.model();
  const nb::object model = nb::find(loaded);
  std::vector<Mode::Entry>& entries = mode()->entries;
  const auto found = std::ranges::find_if(entries, [&](const Mode::Entry& entry) { return entry.model.is(model); });
  return (found != entries.end() ? *found
                                 : entries.emplace_back(Mode::Entry{model, Calibrator(loaded.model(), mode()->method)}))
      .calibrator.recording();
}

}  // namespace fusewright::python
