#include "check.h"

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "arrays.h"
#include "feed.h"
#include "fusewright/check.h"
#include "interrupts.h"
#include "model/session.h"

namespace nb = nanobind;
using namespace nb::literals;

namespace fusewright::python {
namespace {

using Path = std::filesystem::path;
using Row = CheckReport::Row;

CheckReport check_model(const LoadedModel& loaded, nb::handle feed, std::optional<double> tolerance,
                        std::string against, std::optional<Path> golden, std::optional<Path> reduce) {
  const Model model = loaded.model();
  CheckOptions options{tolerance, std::move(against), std::move(golden), std::move(reduce)};
  if (!feed.is_none()) {
    const BorrowedAnyFeed inputs(model, feed);
    return without_gil([&] { return check(model, inputs.feed(), options); });
  }
  return without_gil([&] {
    const Session& session = *model.session();
    Feed random;
    options.random_inputs =
        session.naming_source([&] { return add_random_inputs(session.signature(), session.last_shapes(), random); });
    return check(model, {random.begin(), random.end()}, options);
  });
}

size_t dump_model(const LoadedModel& loaded, nb::handle feed, const Path& folder) {
  const Model model = loaded.model();
  const BorrowedAnyFeed inputs(model, feed);
  return without_gil([&] { return dump(model, inputs.feed(), folder); });
}

template <class Owner>
auto texts(std::vector<std::string> Owner::* member) {
  return [member](const Owner& owner) {
    nb::list list;
    for (const std::string& item : owner.*member) list.append(to_text(item));
    return list;
  };
}

auto form(std::string (CheckReport::*write)() const) {
  return [write](const CheckReport& report) { return to_text((report.*write)()); };
}

}  // namespace

void bind_check(nb::module_& module, nb::class_<LoadedModel> model) {
  nb::class_<CheckReport> report(module, "CheckReport", "What `Model.check` found. It is true if the check passed.");
  nb::class_<Row>(report, "Row", "A tensor at the border of a kernel or cluster.")
      .def_prop_ro("tensor", text_of(&Row::tensor))
      .def_prop_ro("type", text_of(&Row::type))
      .def_prop_ro("engine", text_of(&Row::engine))
      .def_prop_ro("kernel", text_of(&Row::kernel))
      .def_prop_ro("precision", text_of(&Row::precision))
      .def_prop_ro("nodes", texts(&Row::nodes))
      .def_prop_ro("layers", texts(&Row::layers))
      .def_prop_ro("to_pin", texts(&Row::to_pin))
      .def_ro("error", &Row::error)
      .def_ro("own_error", &Row::own_error)
      .def_ro("bound", &Row::bound)
      .def_prop_ro("special", text_of(&Row::special))
      .def_ro("clipped", &Row::clipped)
      .def_ro("zeroed", &Row::zeroed)
      .def_ro("is_output", &Row::is_output)
      .def_prop_ro("is_wrong", &Row::is_wrong);
  report.def_ro("passed", &CheckReport::passed)
      .def_prop_ro("verdict", text_of(&CheckReport::verdict))
      .def_ro("tolerance", &CheckReport::tolerance)
      .def_ro("error", &CheckReport::error)
      .def_prop_ro("node", text_of(&CheckReport::node))
      .def_prop_ro("nodes", texts(&CheckReport::nodes))
      .def_ro("row", &CheckReport::row)
      .def_prop_ro("rewrite", text_of(&CheckReport::rewrite))
      .def_prop_ro("first_special", text_of(&CheckReport::first_special))
      .def_prop_ro("reduced", text_of(&CheckReport::reduced))
      .def_ro("rows", &CheckReport::rows)
      .def("json", form(&CheckReport::json))
      .def("csv", form(&CheckReport::csv))
      .def("html", form(&CheckReport::html))
      .def("__str__", form(&CheckReport::table))
      .def("__repr__", text_of(&CheckReport::verdict))
      .def("__bool__", [](const CheckReport& checked) { return checked.passed; });
  model.def("check", check_model, "feed"_a = nb::none(), nb::kw_only(), "tolerance"_a = nb::none(),
            "against"_a = CheckOptions().against, "golden"_a = nb::none(), "reduce"_a = nb::none(),
            "Compares the plan with the reference at the borders of its kernels, and names the node that is wrong.");
  model.def("dump", dump_model, "feed"_a, "folder"_a, "Writes the tensors at those borders, and returns their number.");
}

}  // namespace fusewright::python
