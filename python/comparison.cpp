#include "comparison.h"

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "arrays.h"
#include "compare/python_services.h"
#include "compare/stored_tensor.h"
#include "interrupts.h"
#include "metrics/metrics.h"

namespace fusewright::python {
namespace {

namespace nb = nanobind;
namespace fs = std::filesystem;
using namespace nb::literals;

Tensor copy_of(nb::handle array) {
  std::vector<nb::object> keep_alive;
  return compare::numpy_copy(to_tensor(array, keep_alive));
}

/// Calls the functions of fusewright/_comparison.py.
class ThisInterpreter final : public compare::PythonServices {
 public:
  std::pair<std::string, std::string> run_metric(const fs::path& script, const Tensor& mine, const Tensor& golden,
                                                 const std::map<std::string, std::string>& arguments) override {
    return call("run_metric", script, [&](nb::handle function) {
      nb::dict named;
      for (const auto& [key, value] : arguments) named[to_text(key)] = to_text(value);
      return nb::cast<std::pair<std::string, std::string>>(function(script, to_array(mine), to_array(golden), named));
    });
  }

  Tensor run_converter(const fs::path& script, const Tensor& stored, const Shape& target,
                       std::optional<int64_t> groups) override {
    return call("run_converter", script,
                [&](nb::handle function) { return copy_of(function(script, to_array(stored), target, groups)); });
  }

  void save_for_torch(const fs::path& path, const Tensor& tensor) override {
    call("save_for_torch", path, [&](nb::handle function) { function(path, to_array(tensor)); });
  }

  std::vector<compare::Dataset> list_datasets(const fs::path& file) override {
    return call("list_datasets", file, [&](nb::handle function) {
      std::vector<compare::Dataset> datasets;
      for (const nb::handle entry : function(file)) {
        datasets.push_back({nb::cast<std::string>(entry[0]), nb::cast<int64_t>(entry[1]), nb::cast<int64_t>(entry[2]),
                            nb::cast<int64_t>(entry[3]), nb::cast<Shape>(entry[4])});
      }
      return datasets;
    });
  }

  Tensor read_dataset(const fs::path& file, const std::string& path) override {
    return call("read_dataset", file, [&](nb::handle function) { return copy_of(function(file, path)); });
  }

 private:
  template <class Body>
  static std::invoke_result_t<Body, nb::handle> call(const char* name, const fs::path& file, const Body& body) {
    const nb::gil_scoped_acquire gil;
    try {
      return body(nb::object(nb::module_::import_("fusewright._comparison").attr(name)));
    } catch (const nb::python_error& error) {
      fail("'{}': {}: {}", file.string(), nb::inst_name(error.value()).c_str(), nb::str(error.value()).c_str());
    } catch (const nb::cast_error&) {
      fail("'{}' gave a value of the wrong type", file.string());
    }
  }
};

nb::dict metrics_of(nb::handle mine, nb::handle golden) {
  std::vector<nb::object> keep_alive;
  const Tensor my_tensor = to_tensor(mine, keep_alive);
  const Tensor golden_tensor = to_tensor(golden, keep_alive);
  if (!my_tensor.device().is_cpu() || !golden_tensor.device().is_cpu()) fail("both arrays must be on the CPU");
  if (my_tensor.shape() != golden_tensor.shape()) {
    fail("the shapes differ: [{}] against [{}]", fmt::join(my_tensor.shape(), ","),
         fmt::join(golden_tensor.shape(), ","));
  }
  const Metrics metrics = without_gil([&] {
    Team team(available_threads());
    return measure_metrics(my_tensor, golden_tensor, team);
  });
  nb::dict result;
  for (const auto& [name, value] : std::initializer_list<std::pair<const char*, double>>{
           {"error", metrics.error},
           {"cosine_similarity", metrics.cosine.value_or(NAN)},
           {"max_absolute_error", metrics.max_absolute_error},
           {"accumulated_relative_error", metrics.accumulated_relative_error},
           {"relative_euclidean_distance", metrics.relative_distance},
           {"kullback_leibler_divergence", *metrics.divergence},
           {"mean", metrics.mine.mean},
           {"standard_deviation", metrics.mine.deviation},
           {"golden_mean", metrics.golden.mean},
           {"golden_standard_deviation", metrics.golden.deviation},
           {"mean_absolute_error", metrics.mean_absolute_error},
           {"root_mean_square_error", metrics.root_mean_square_error},
           {"max_relative_error", metrics.max_relative_error},
           {"mean_relative_error", metrics.mean_relative_error}}) {
    result[name] = value;
  }
  return result;
}

}  // namespace

void bind_comparison(nb::module_& module) {
  static ThisInterpreter services;
  compare::set_python_services(services);
  module.def("metrics", metrics_of, "mine"_a, "golden"_a,
             "The metrics of `fusewright compare`, for two arrays of one shape.");
}

}  // namespace fusewright::python
