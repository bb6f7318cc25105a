#include <nanobind/nanobind.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "arrays.h"
#include "audit.h"
#include "base/check.h"
#include "built_graph.h"
#include "calibration.h"
#include "check.h"
#include "comparison.h"
#include "device_arrays.h"
#include "engines/byte_products.h"
#include "engines/native/native_engine.h"
#include "extension.h"
#include "feed.h"
#include "fusewright/fusewright.h"
#include "graph/element_type.h"
#include "interrupts.h"
#include "kernel_json.h"
#include "loaded_model.h"
#include "precision.h"
#include "torch_call.h"
#include "weight_watch.h"

namespace nb = nanobind;
using namespace nb::literals;

namespace fusewright::python {
namespace {

nb::list run(LoadedModel& loaded, nb::handle feed, nb::handle poll, std::optional<uintptr_t> stream) {
  const Model model = model_to_run(loaded);
  const CallPoll polling(poll);
  const CallStream call_stream(feed, stream);
  nb::list results;
  if (const auto plain =
          loaded.has_only_tensors() ? PlainFeed::read(model, loaded.input_names(), feed) : std::nullopt) {
    for (Tensor& output : without_gil([&] { return model.run(plain->tensors); })) {
      results.append(to_array(std::move(output)));
    }
  } else if (loaded.has_only_tensors()) {
    const BorrowedFeed inputs(model.source(), feed);
    inputs.require_assignable(model, feed);
    for (Tensor& output : without_gil([&] { return model.run(inputs.feed()); })) {
      results.append(to_array(std::move(output)));
    }
    call_stream.protect_inputs();
  } else {
    const BorrowedAnyFeed inputs(model, feed);
    for (AnyValue& output : without_gil([&] { return model.run_any(inputs.feed()); })) {
      results.append(to_object(std::move(output)));
    }
    call_stream.protect_inputs();
  }
  return results;
}

nb::str explain(const LoadedModel& loaded, nb::handle feed) {
  const Model model = loaded.model();
  if (feed.is_none()) return to_text(without_gil([&] { return model.explain(); }));
  const BorrowedFeed inputs(model.source(), feed);
  return to_text(without_gil([&] { return model.explain(inputs.feed()); }));
}

nb::str explain_html(const LoadedModel& loaded, nb::handle feed) {
  const Model model = loaded.model();
  if (feed.is_none()) return to_text(without_gil([&] { return model.explain_html(); }));
  const BorrowedFeed inputs(model.source(), feed);
  return to_text(without_gil([&] { return model.explain_html(inputs.feed()); }));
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

template <class Thrown>
nb::object bind_error(nb::module_& module, const char* name, nb::handle base) {
  nb::exception<Thrown> type(module, name, base);
  type.attr("__module__") = "fusewright";
  // Takes the place of nanobind's own translation, which fails on a message that is not UTF-8.
  nb::register_exception_translator(
      [](const std::exception_ptr& thrown, void* python_type) {
        try {
          std::rethrow_exception(thrown);
        } catch (const Thrown& error) {
          PyErr_SetObject(static_cast<PyObject*>(python_type), to_text(error.what()).ptr());
        }
      },
      type.ptr());
  return type;
}

void bind_declarations(nb::module_& module) {
  nb::class_<TensorInfo>(module, "TensorInfo", "What the model file declares of an input or output.")
      .def_prop_ro("name", [](const TensorInfo& info) { return to_text(info.name); })
      .def_prop_ro("dtype",
                   [](const TensorInfo& info) { return info.type ? std::optional(name_of(*info.type)) : std::nullopt; })
      .def_prop_ro("shape", declared_shape)
      .def_ro("is_sequence", &TensorInfo::is_sequence)
      .def_ro("is_optional", &TensorInfo::is_optional)
      .def_ro("is_assigned", &TensorInfo::is_assigned)
      .def("__repr__", [](const TensorInfo& info) { return to_text(fmt::format("<{}>", to_string(info))); });

  const auto text = [](std::string Metadata::* member) {
    return [member](const Metadata& metadata) { return to_text(metadata.*member); };
  };
  nb::class_<Metadata>(module, "Metadata", "What the model file says of itself.")
      .def_prop_ro("producer", text(&Metadata::producer))
      .def_prop_ro("graph_name", text(&Metadata::graph_name))
      .def_prop_ro("domain", text(&Metadata::domain))
      .def_prop_ro("description", text(&Metadata::description))
      .def_prop_ro("graph_description", text(&Metadata::graph_description))
      .def_ro("version", &Metadata::version)
      .def_prop_ro("custom", [](const Metadata& metadata) {
        nb::dict entries;
        for (const auto& [key, value] : metadata.custom) entries[to_text(key)] = to_text(value);
        return entries;
      });
}

/// A getter for what a member function of `Model` returns, by value and without the GIL.
template <class Getter>
auto from_model(Getter getter) {
  return [getter](const LoadedModel& loaded) {
    return without_gil([getter, model = loaded.model()] { return (model.*getter)(); });
  };
}

void bind_model(nb::module_& module) {
  nb::class_<LoadedModel> model(module, "Model", "A compiled model. Any number of threads may use it at once.");
  bind_check(module, model);
  model
      .def("run", run, "feed"_a, nb::kw_only(), "poll"_a = nb::none(), "stream"_a = nb::none(),
           "Returns the outputs in order, as arrays that belong to the caller.")
      .def("explain", explain, "feed"_a = nb::none(), "Tabulates each kernel with its nodes, its time and its floor.")
      .def("explain_html", explain_html, "feed"_a = nb::none(), "The same as one web page, with the graph.")
      .def_prop_ro("inputs", from_model(&Model::inputs))
      .def_prop_ro("optional_inputs", from_model(&Model::optional_inputs))
      .def_prop_ro("outputs", from_model(&Model::outputs))
      .def_prop_ro("metadata", from_model(&Model::metadata))
      .def_prop_ro("plan", from_model(&Model::plan))
      .def_prop_ro("variant_count", from_model(&Model::variant_count))
      .def("__getstate__", &LoadedModel::state)
      .def("__setstate__", [](LoadedModel* loaded, const nb::tuple& state) { new (loaded) LoadedModel(state); })
      .def("__copy__", [](const LoadedModel& loaded) { return loaded; })
      .def("__deepcopy__", [](const LoadedModel& loaded, nb::handle /*memo*/) { return loaded; });
}

nb::dict onnx_type_numbers() {
  nb::dict numbers;
  for (int number = 0; number <= UINT8_MAX; ++number) {
    if (const std::optional<DType> type = find_element_type(number)) numbers[to_text(name_of(*type))] = number;
  }
  return numbers;
}

using EngineOptions = std::map<std::string, std::map<std::string, nb::object>>;

/// One name, or several.
std::vector<std::string> to_names(nb::handle engines) {
  if (nb::isinstance<nb::str>(engines)) return {nb::cast<std::string>(engines)};
  std::vector<std::string> names;
  if (!nb::try_cast(engines, names)) throw nb::type_error("engines must be a name or a sequence of names");
  return names;
}

LoadedModel compile_with(nb::handle source, std::optional<int> threads, std::string device, nb::handle engines,
                         bool print_passes, std::optional<int64_t> rewrite_limit, bool in_place,
                         const std::optional<std::string>& precision, nb::handle plan, std::optional<double> tolerance,
                         nb::handle samples, nb::handle metric, const std::optional<PinNames>& pins,
                         std::optional<uint64_t> seed, bool cache, std::optional<std::filesystem::path> cache_dir,
                         std::optional<std::filesystem::path> calibration, bool fallback,
                         const std::optional<EngineOptions>& engine_options, int64_t minimum_nodes,
                         int64_t maximum_nodes, int64_t max_iteration, bool ignore_pipeline,
                         std::optional<std::filesystem::path> dump_dir, nb::handle example) {
  Options options{.threads = threads,
                  .device = std::move(device),
                  .print_passes = print_passes,
                  .rewrite_limit = rewrite_limit,
                  .in_place = in_place,
                  .plan = to_plan(plan),
                  .tuning = to_tuning(tolerance, samples, metric, pins),
                  .seed = seed,
                  .cache = cache,
                  .cache_dir = std::move(cache_dir),
                  .calibration = std::move(calibration),
                  .fallback = fallback,
                  .clustering = {minimum_nodes, maximum_nodes, max_iteration, ignore_pipeline},
                  .dump_dir = std::move(dump_dir)};
  if (!engines.is_none()) options.engines = to_names(engines);
  for (const auto& [engine, own] : engine_options.value_or(EngineOptions())) {
    for (const auto& [name, value] : own) options.engine_options[engine][name] = nb::str(value).c_str();
  }
  if (!example.is_none()) options.example = to_owned_feed("the example", example);
  if (precision) options.precision = parse_precision(*precision);
  LoadedModel loaded(source, std::move(options));
  if (tolerance) report_tuning(loaded.model().plan());
  return loaded;
}

void bind(nb::module_& module) {
  nb::set_leak_warnings(false);  // Libraries keep their sessions until the process ends.
  import_numpy();
  register_process_hooks();
  bind_error<Unsupported>(module, "Unsupported", bind_error<Error>(module, "Error", PyExc_RuntimeError));
  bind_plan(module);
  bind_declarations(module);
  bind_device_arrays(module);
  bind_model(module);
  bind_calibration(module);
  bind_comparison(module);
  bind_built_graph(module);
  bind_torch_call(module);
  bind_weight_watch(module);
  bind_extension(module);
  bind_audit(module);
  bind_kernel_json(module);
  constexpr Clustering kUsual;
  module.def("compile", compile_with, "model"_a, nb::kw_only(), "threads"_a = nb::none(), "device"_a = "cpu",
             "engines"_a = nb::none(), "print_passes"_a = false, "rewrite_limit"_a = nb::none(), "in_place"_a = true,
             "precision"_a = nb::none(), "plan"_a = nb::none(), "tolerance"_a = nb::none(), "samples"_a = nb::none(),
             "metric"_a = nb::none(), "pins"_a = nb::none(), "seed"_a = nb::none(), "cache"_a = true,
             "cache_dir"_a = nb::none(), "calibration"_a = nb::none(), "fallback"_a = true,
             "engine_options"_a = nb::none(), "cluster_minimum_nodes"_a = kUsual.minimum_nodes,
             "cluster_maximum_nodes"_a = kUsual.maximum_nodes, "cluster_max_iteration"_a = kUsual.max_iteration,
             "cluster_ignore_pipeline"_a = kUsual.ignore_pipeline, "dump_dir"_a = nb::none(), "example"_a = nb::none(),
             "Loads ONNX or kernel JSON from a path or bytes.");
  module.def("runnable_instruction_sets", runnable_instruction_sets,
             "The values that FUSEWRIGHT_ISA may take on this CPU, best first.");
  module.def("byte_products_saturate", byte_products_saturate,
             "Whether other libraries clip products of unsigned and signed bytes on this CPU.");
  module.def("generated_routine_count", generated_routine_count,
             "How many routines of machine code this process has generated.");
  module.def("onnx_type_numbers", onnx_type_numbers, "ONNX's number for each element type, by NumPy's name.");
  module.attr("__version__") = FUSEWRIGHT_VERSION;
}

}  // namespace
}  // namespace fusewright::python

NB_MODULE(_core, module) { fusewright::python::bind(module); }
