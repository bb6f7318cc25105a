#include "precision.h"

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>
#include <unistd.h>

#include "arrays.h"
#include "base/check.h"
#include "feed.h"
#include "fusewright/device.h"

namespace nb = nanobind;
using namespace nb::literals;

namespace fusewright::python {
namespace {

void raise_signals() {
  if (PyErr_CheckSignals() != 0) throw nb::python_error();
}

/// Copies, since an iterator may fill the same array again for its next sample.
std::vector<Feed> to_feeds(nb::handle samples) {
  if (nb::hasattr(samples, "keys"))
    fail("samples must be several feeds, such as a list of mappings; given one mapping");
  // ONNX Runtime's CalibrationDataReader ends with None.
  const nb::object source = nb::hasattr(samples, "get_next")
                                ? nb::module_::import_("builtins").attr("iter")(samples.attr("get_next"), nb::none())
                                : nb::borrow(samples);
  std::vector<Feed> feeds;
  for (const nb::handle mapping : source) {
    raise_signals();
    feeds.push_back(to_owned_feed(fmt::format("sample {}", feeds.size()), mapping));
  }
  return feeds;
}

/// Copies, so that a metric that works in place cannot spoil the references.
nb::list to_arrays(std::span<const Tensor> tensors) {
  nb::list arrays;
  for (const Tensor& tensor : tensors) arrays.append(to_array(copy_to({}, tensor)));
  return arrays;
}

Metric to_metric(nb::handle function) {
  return [function](std::span<const Tensor> outputs, std::span<const Tensor> references) {
    const nb::gil_scoped_acquire held;
    return static_cast<double>(nb::float_(function(to_arrays(outputs), to_arrays(references))));
  };
}

/// A getter for a member of the plan's check, which gives None for an unchecked plan.
auto checked(double PrecisionPlan::Check::* member) {
  return [member](const PrecisionPlan& plan) { return plan.check ? std::optional(*plan.check.*member) : std::nullopt; };
}

nb::dict layers_of(const PrecisionPlan& plan) {
  nb::dict layers;
  for (const auto& [label, layer] : plan.layers) layers[to_text(label)] = name_of(layer.precision);
  return layers;
}

}  // namespace

Feed to_owned_feed(const std::string& subject, nb::handle mapping) {
  const BorrowedFeed borrowed(subject, mapping);
  Feed feed;
  for (const auto& [name, tensor] : borrowed.feed()) feed.emplace(name, copy_to({}, tensor));
  return feed;
}

void bind_plan(nb::module_& module) {
  nb::class_<PrecisionPlan>(module, "Plan", "The precision of each layer of one model.")
      .def_static("load", &PrecisionPlan::load, "path"_a, "Reads a plan's file.")
      .def("save", &PrecisionPlan::save, "path"_a, "Writes it as JSON, replacing the file in one step.")
      .def_prop_ro("tolerance", checked(&PrecisionPlan::Check::tolerance))
      .def_prop_ro("error", checked(&PrecisionPlan::Check::error))
      .def_prop_ro("speed_up", checked(&PrecisionPlan::Check::speed_up))
      .def_prop_ro("layers", layers_of)
      .def_ro("engines", &PrecisionPlan::engines)
      .def("__getstate__", &PrecisionPlan::json)
      .def("__setstate__",
           [](PrecisionPlan* plan, std::string_view text) { new (plan) PrecisionPlan(PrecisionPlan::from_json(text)); })
      .def("__repr__", [](const PrecisionPlan& plan) { return to_text(fmt::format("<Plan: {}>", to_string(plan))); });
}

std::optional<PrecisionPlan> to_plan(nb::handle plan) {
  if (plan.is_none()) return std::nullopt;
  if (nb::isinstance<PrecisionPlan>(plan)) return nb::cast<PrecisionPlan>(plan);
  std::filesystem::path path;
  if (!nb::try_cast(plan, path)) {
    throw nb::type_error(fmt::format("expected a Plan or a path, given {}", nb::inst_name(plan).c_str()).c_str());
  }
  return PrecisionPlan::load(path);
}

std::optional<Tuning> to_tuning(std::optional<double> tolerance, nb::handle samples, nb::handle metric,
                                const std::optional<PinNames>& pins) {
  if (!tolerance) {
    if (!samples.is_none() || !metric.is_none() || pins) fail("samples, a metric and pins need a tolerance");
    return std::nullopt;
  }
  Tuning tuning{.tolerance = *tolerance, .poll = [] {
                  const nb::gil_scoped_acquire held;
                  raise_signals();
                }};
  if (!metric.is_none()) tuning.metric = to_metric(metric);
  for (const auto& [node, precision] : pins.value_or(PinNames())) tuning.pins[node] = parse_precision(precision);
  if (std::filesystem::path folder; nb::try_cast(samples, folder)) {
    tuning.samples = folder;
  } else if (!samples.is_none()) {
    tuning.samples = to_feeds(samples);
  }
  return tuning;
}

void report_tuning(const PrecisionPlan& plan) {
  if (isatty(STDERR_FILENO) != 0) fmt::print(stderr, "tuned: {}\n", to_string(plan));
  for (const std::string& warning : plan.check->warnings)
    nb::module_::import_("warnings").attr("warn")(to_text(warning));
}

}  // namespace fusewright::python
