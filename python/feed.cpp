#include "feed.h"

#include <nanobind/stl/string.h>

#include "arrays.h"
#include "base/check.h"

namespace nb = nanobind;

namespace fusewright::python {
namespace {

nb::dict copy_as_dict(nb::handle mapping) {
  nb::dict entries;
  entries.update(mapping);
  return entries;
}

}  // namespace

BorrowedFeed::BorrowedFeed(const std::string& context, nb::handle mapping) {
  if (!PyDict_Check(mapping.ptr()) && !nb::hasattr(mapping, "keys")) {
    fail("{}: expected a mapping from input names to arrays, given {}", context, nb::inst_name(mapping).c_str());
  }
  const nb::dict entries = PyDict_CheckExact(mapping.ptr()) ? nb::borrow<nb::dict>(mapping) : copy_as_dict(mapping);
  arrays_.reserve(entries.size());
  for (const auto& entry : entries) {
    std::string name;
    if (!nb::try_cast(entry.first, name)) {
      fail("{}: input names must be strings, given {}", context, nb::repr(entry.first).c_str());
    }
    Tensor tensor = in_context([&] { return fmt::format("{}: input '{}'", context, name); },
                               [&] { return to_tensor(entry.second, arrays_); });
    feed_.emplace(std::move(name), std::move(tensor));
  }
}

}  // namespace fusewright::python
