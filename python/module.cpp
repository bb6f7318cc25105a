#include <nanobind/nanobind.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "arrays.h"
#include "base/check.h"
#include "engines/native/native_engine.h"
#include "feed.h"
#include "fusewright/fusewright.h"
#include "precision.h"

namespace nb = nanobind;
using namespace nb::literals;

namespace fusewright::python {
namespace {

template <class Body>
auto without_gil(const Body& body) {
  const nb::gil_scoped_release released;
  return body();
}

nb::list run(const Model& model, nb::handle feed) {
  const BorrowedFeed inputs(model.source(), feed);
  nb::list arrays;
  for (Tensor& output : without_gil([&] { return model.run(inputs.feed()); })) {
    arrays.append(to_array(std::move(output)));
  }
  return arrays;
}

nb::str explain(const Model& model, nb::handle feed) {
  if (feed.is_none()) return to_text(without_gil([&] { return model.explain(); }));
  const BorrowedFeed inputs(model.source(), feed);
  return to_text(without_gil([&] { return model.explain(inputs.feed()); }));
}

nb::object declared_shape(const TensorInfo& info) {
  if (!info.shape) return nb::none();
  nb::list axes;
  for (const TensorInfo::Axis& axis : *info.shape) {
    const auto* const name = std::get_if<std::string>(&axis);
    if (name == nullptr) {
      axes.append(std::get<int64_t>(axis));
    } else if (name->empty()) {
      axes.append(nb::none());
    } else {
      axes.append(to_text(*name));
    }
  }
  return nb::tuple(axes);
}

void bind_error(nb::module_& module) {
  const nb::exception<Error> type(module, "Error", PyExc_RuntimeError);
  type.attr("__module__") = "fusewright";
  // Takes the place of nanobind's own translation, which fails on a message that is not UTF-8.
  nb::register_exception_translator(
      [](const std::exception_ptr& thrown, void* python_type) {
        try {
          std::rethrow_exception(thrown);
        } catch (const Error& error) {
          PyErr_SetObject(static_cast<PyObject*>(python_type), to_text(error.what()).ptr());
        }
      },
      type.ptr());
}

void bind_model(nb::module_& module) {
  nb::class_<TensorInfo>(module, "TensorInfo", "What the model file declares of an input or output.")
      .def_prop_ro("name", [](const TensorInfo& info) { return to_text(info.name); })
      .def_prop_ro("dtype",
                   [](const TensorInfo& info) { return info.type ? std::optional(name_of(*info.type)) : std::nullopt; })
      .def_prop_ro("shape", declared_shape)
      .def("__repr__", [](const TensorInfo& info) { return to_text(fmt::format("<{}>", to_string(info))); });

  nb::class_<Model>(module, "Model", "A compiled model. Any number of threads may use it at once.")
      .def("run", run, "feed"_a, "Returns the outputs in order, as arrays that belong to the caller.")
      .def("explain", explain, "feed"_a = nb::none(), "Tabulates each kernel with its nodes, its time and its floor.")
      .def_prop_ro("inputs", &Model::inputs, nb::rv_policy::copy)
      .def_prop_ro("optional_inputs", &Model::optional_inputs, nb::rv_policy::copy)
      .def_prop_ro("outputs", &Model::outputs, nb::rv_policy::copy)
      .def_prop_ro("plan", [](const Model& model) { return without_gil([&] { return model.plan(); }); })
      .def_prop_ro("variant_count", &Model::variant_count, nb::call_guard<nb::gil_scoped_release>());
}

Model compile_source(nb::handle source, const Options& options) {
  if (nb::isinstance<nb::bytes>(source)) {
    const auto bytes = nb::borrow<nb::bytes>(source);
    const std::string_view view(bytes.c_str(), bytes.size());
    return without_gil([&] { return compile_bytes(std::string(view), options); });
  }
  std::filesystem::path path;
  if (!nb::try_cast(source, path)) {
    throw nb::type_error(fmt::format("expected a path or bytes, given {}", nb::inst_name(source).c_str()).c_str());
  }
  return without_gil([&] { return compile(path, options); });
}

Model compile_with(nb::handle source, std::optional<int> threads, std::string device,
                   std::optional<std::vector<std::string>> engines, bool print_passes,
                   std::optional<int64_t> rewrite_limit, const std::optional<std::string>& precision, nb::handle plan,
                   std::optional<double> tolerance, nb::handle samples, nb::handle metric,
                   const std::optional<PinNames>& pins) {
  Options options{.threads = threads,
                  .device = std::move(device),
                  .print_passes = print_passes,
                  .rewrite_limit = rewrite_limit,
                  .plan = to_plan(plan),
                  .tuning = to_tuning(tolerance, samples, metric, pins)};
  if (engines) options.engines = std::move(*engines);
  if (precision) options.precision = parse_precision(*precision);
  Model model = compile_source(source, options);
  if (options.tuning) report_tuning(model.plan());
  return model;
}

void bind(nb::module_& module) {
  import_numpy();
  bind_error(module);
  bind_plan(module);
  bind_model(module);
  module.def("compile", compile_with, "model"_a, nb::kw_only(), "threads"_a = nb::none(), "device"_a = "cpu",
             "engines"_a = nb::none(), "print_passes"_a = false, "rewrite_limit"_a = nb::none(),
             "precision"_a = nb::none(), "plan"_a = nb::none(), "tolerance"_a = nb::none(), "samples"_a = nb::none(),
             "metric"_a = nb::none(), "pins"_a = nb::none(), "Loads an ONNX model from a path or bytes.");
  module.def("runnable_instruction_sets", runnable_instruction_sets,
             "The values that FUSEWRIGHT_ISA may take on this CPU, best first.");
  module.def("generated_routine_count", generated_routine_count,
             "How many routines of machine code this process has generated.");
  module.attr("__version__") = FUSEWRIGHT_VERSION;
}

}  // namespace
}  // namespace fusewright::python

NB_MODULE(_core, module) { fusewright::python::bind(module); }
