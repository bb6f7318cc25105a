#include "extension.h"

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "arrays.h"
#include "base/check.h"
#include "base/overloaded.h"
#include "engines/packages.h"
#include "fusewright/extension.h"
#include "interrupts.h"
#include "model/engine_table.h"

namespace nb = nanobind;
using namespace nb::literals;

namespace fusewright::python {
namespace {

/// A Python object that any thread may copy and drop.
using Shared = std::shared_ptr<const nb::object>;

Shared share(nb::object object) {
  return {new nb::object(std::move(object)), [](const nb::object* shared) {
            if (!nb::is_alive()) return;
            const nb::gil_scoped_acquire held;
            delete shared;
          }};
}

nb::object from_package(const char* name) { return nb::module_::import_("fusewright.engines.interface").attr(name); }

/// Runs `body` with the GIL. `Error` and `Declined` cross as themselves, so that they can be acted on and given their
/// context; any other exception reaches the caller in Python as it is.
template <class Body>
auto in_python(const Body& body) {
  const nb::gil_scoped_acquire held;
  try {
    return body();
  } catch (const nb::python_error& error) {
    if (error.matches(from_package("Declined"))) throw Declined(nb::str(error.value()).c_str());
    if (error.matches(from_package("Error"))) throw Error(nb::str(error.value()).c_str());
    throw;
  } catch (const nb::cast_error&) {
    fail("an engine or op in Python has given a value of the wrong type");
  }
}

nb::object read_only(const Tensor& tensor) {
  nb::object array = to_array(tensor);
  array.attr("setflags")(false);
  return array;
}

nb::bytes to_bytes(const std::string& bytes) { return nb::bytes(bytes.data(), bytes.size()); }

nb::dict to_dict(const AttributeMap& attributes) {
  const Overloaded convert{[](const auto& value) { return nb::cast(value); },
                           [](const Tensor& value) { return read_only(value); },
                           [](const std::string& value) -> nb::object { return to_text(value); }};
  nb::dict entries;
  for (const auto& [name, value] : attributes) entries[to_text(name)] = std::visit(convert, value);
  return entries;
}

/// The function takes an array or None for each input, and gives an array or a list or tuple of them.
OpFunction to_op_function(nb::object callable) {
  return [function = share(std::move(callable))](std::span<const Tensor* const> inputs) {
    return in_python([&] {
      nb::list arguments;
      for (const Tensor* const input : inputs) arguments.append(input == nullptr ? nb::none() : read_only(*input));
      nb::object results = (*function)(*arguments);
      if (!nb::isinstance<nb::list>(results) && !nb::isinstance<nb::tuple>(results)) results = nb::make_tuple(results);
      std::vector<Tensor> outputs;
      for (const nb::handle result : results) {
        std::vector<nb::object> holders;
        const Tensor view = to_tensor(result, holders);
        outputs.emplace_back(view.type(), view.shape(), view.data(), share(nb::cast(holders)), view.device());
      }
      return outputs;
    });
  };
}

class PythonCluster final : public CompiledCluster {
 public:
  PythonCluster(nb::object callable, Device device) : callable_(share(std::move(callable))), device_(device) {}

  void run(std::span<const Tensor> inputs, std::span<const Tensor> outputs, void* stream) const override {
    in_python([&] {
      if (device_.is_cpu()) {
        (*callable_)(listed(inputs, read_only), listed(outputs, to_array));
        return;
      }
      const auto buffer = [type = from_package("DeviceBuffer")](const Tensor& tensor) {
        return type(reinterpret_cast<uintptr_t>(tensor.data()), nb::tuple(nb::cast(tensor.shape())),
                    name_of(tensor.type()));
      };
      (*callable_)(listed(inputs, buffer), listed(outputs, buffer), reinterpret_cast<uintptr_t>(stream));
    });
  }

  std::map<std::string, std::string> files() const override {
    return in_python([&] {
      std::map<std::string, std::string> files;
      if (!nb::hasattr(*callable_, "files")) return files;
      for (const auto [name, content] : nb::cast<nb::dict>(callable_->attr("files")()))
        files[nb::cast<std::string>(name)] = view_bytes(content);
      return files;
    });
  }

 private:
  template <class Convert>
  static nb::list listed(std::span<const Tensor> tensors, const Convert& convert) {
    nb::list objects;
    for (const Tensor& tensor : tensors) objects.append(convert(tensor));
    return objects;
  }

  Shared callable_;
  Device device_;
};

class PythonEngine final : public OnnxEngine {
 public:
  PythonEngine(const nb::object& engine, Device gpu) : engine_(share(engine)) {
    const auto device = nb::cast<std::string>(engine.attr("device"));
    if (device != "cpu" && device != "cuda") fail("an engine's device must be 'cpu' or 'cuda', not '{}'", device);
    if (device == "cuda" && gpu.is_cpu()) fail("an engine for CUDA needs device='cuda'");
    if (device == "cuda") device_ = gpu;
    for (const nb::handle name : engine.attr("precisions"))
      precisions_.push_back(parse_precision(nb::cast<std::string>(name)));
  }

  std::string target() const override {
    return ask<std::string>([&] { return engine_->attr("target"); });
  }
  Device device() const override { return device_; }
  std::vector<Precision> lower_precisions() const override { return precisions_; }

  std::optional<std::string> refusal(const NodeInfo& node) const override {
    return ask<std::optional<std::string>>([&] { return engine_->attr("refusal")(NodeInfo(node)); });
  }

  std::unique_ptr<CompiledCluster> compile(const OnnxCluster& cluster) override {
    return in_python(
        [&] { return std::make_unique<PythonCluster>(engine_->attr("compile")(OnnxCluster(cluster)), device_); });
  }

  bool defines(const std::string& domain, const std::string& op, int opset) const override {
    return ask<bool>([&] { return engine_->attr("defines")(to_text(domain), to_text(op), opset); });
  }

  OpFunction open(const std::string& onnx) override {
    return in_python([&] { return to_op_function(engine_->attr("open")(to_bytes(onnx))); });
  }

 private:
  template <class Answer, class Question>
  static Answer ask(const Question& question) {
    return in_python([&] { return nb::cast<Answer>(nb::object(question())); });
  }

  Shared engine_;
  Device device_;
  std::vector<Precision> precisions_;
};

void register_python_engine(const std::string& name, nb::callable factory, bool is_experimental) {
  const auto make = [factory = share(std::move(factory))](const EngineContext& context) {
    return in_python([&] {
      const nb::object settings = from_package("EngineSettings")(
          context.threads, context.device.is_cpu() ? "cpu" : "cuda", context.device.index,
          context.architecture ? fmt::format("sm_{}", *context.architecture) : "", context.options);
      return std::make_unique<PythonEngine>((*factory)(settings), context.device);
    });
  };
  without_gil([&] { register_engine(name, {make, is_experimental}); });
}

void register_python_op(const std::string& domain, const std::string& op, nb::callable function) {
  const auto make = [function = share(std::move(function))](const AttributeMap& attributes) {
    return in_python([&] {
      return to_op_function(nb::module_::import_("functools").attr("partial")(*function, **to_dict(attributes)));
    });
  };
  without_gil([&] { register_op(domain, op, make); });
}

void bind_descriptions(nb::module_& module) {
  nb::class_<ValueInfo>(module, "Value", "A tensor of the model, as the call that is being compiled has it.")
      .def_prop_ro("name", text_of(&ValueInfo::name))
      .def_prop_ro("dtype", [](const ValueInfo& value) { return name_of(value.type); })
      .def_prop_ro("shape", [](const ValueInfo& value) { return nb::tuple(nb::cast(value.shape)); })
      .def_prop_ro("symbols", [](const ValueInfo& value) { return nb::tuple(nb::cast(value.symbols)); })
      .def_ro("is_data", &ValueInfo::is_data)
      .def_ro("is_constant", &ValueInfo::is_constant)
      .def_prop_ro("elements",
                   [](const ValueInfo& value) { return value.elements ? read_only(*value.elements) : nb::none(); });

  nb::class_<NodeInfo>(module, "Node", "A node that an engine is asked to take.")
      .def_prop_ro("label", text_of(&NodeInfo::label))
      .def_prop_ro("name", text_of(&NodeInfo::name))
      .def_prop_ro("domain", text_of(&NodeInfo::domain))
      .def_prop_ro("op", text_of(&NodeInfo::op))
      .def_ro("opset", &NodeInfo::opset)
      .def_prop_ro("attributes", [](const NodeInfo& node) { return to_dict(node.attributes); })
      .def_ro("inputs", &NodeInfo::inputs)
      .def_ro("outputs", &NodeInfo::outputs);
}

nb::dict lowered_layers(const OnnxCluster& cluster) {
  nb::dict layers;
  for (const auto& [name, precision] : cluster.precisions) {
    if (precision != Precision::Float32) layers[to_text(name)] = name_of(precision);
  }
  return layers;
}

nb::dict calibrated_ranges(const OnnxCluster& cluster) {
  nb::dict ranges;
  for (const auto& [name, input] : cluster.statistics) {
    if (input.low < input.high) ranges[to_text(name)] = nb::make_tuple(input.low, input.high);
  }
  return ranges;
}

void bind_cluster(nb::module_& module) {
  const auto cached = [](const OnnxCluster& cluster, std::string_view key) -> nb::object {
    const std::optional<std::string> found = without_gil([&] { return cluster.cache->find(key); });
    return found ? nb::object(to_bytes(*found)) : nb::none();
  };
  const auto store = [](const OnnxCluster& cluster, const nb::object& content, std::string_view key) {
    const auto make = [&] {
      const nb::gil_scoped_acquire held;
      return std::string(view_bytes(nb::isinstance<nb::callable>(content) ? content() : content));
    };
    without_gil([&] { cluster.cache->store(key, make); });
  };
  nb::class_<OnnxCluster>(module, "Cluster", "Nodes that an engine has taken, as a model of their own.")
      .def_prop_ro("onnx", [](const OnnxCluster& cluster) { return to_bytes(*cluster.onnx); })
      .def_ro("inputs", &OnnxCluster::inputs, nb::rv_policy::copy)
      .def_ro("outputs", &OnnxCluster::outputs, nb::rv_policy::copy)
      .def_prop_ro("precisions", lowered_layers)
      .def_prop_ro("ranges", calibrated_ranges)
      .def("cached", cached, "key"_a = "")
      .def("store", store, "content"_a, "key"_a = "");
}

}  // namespace

void bind_extension(nb::module_& module) {
  bind_descriptions(module);
  bind_cluster(module);
  module.def("register_engine", register_python_engine, "name"_a, "factory"_a, nb::kw_only(), "experimental"_a = false,
             "Adds a name for `engines`. `factory` makes an Engine from EngineSettings, once for each model.");
  module.def("register_op", register_python_op, "domain"_a, "op"_a, "function"_a,
             "Defines an op by a function of its inputs, which takes its attributes as keywords.");
  module.def("engine_names", engine_names, "The names that `engines` may hold, installed or not.");
  set_package_finder([](const std::string& package) {
    return in_python(
        [&] { return nb::cast<std::optional<std::filesystem::path>>(from_package("package_folder")(package)); });
  });
}

}  // namespace fusewright::python
