#pragma once

#include <nanobind/nanobind.h>

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "fusewright/tensor.h"

namespace fusewright::python {

/// Loads NumPy's C interface. Call before anything else here.
void import_numpy();

bool is_numpy_array(nanobind::handle value);

/// A view of a NumPy array or DLPack tensor, or of a dense copy if it is strided, unaligned or byte-swapped. The
/// object that holds the elements is added to `keep_alive`. Throws `Error` for what is not an array of numbers.
Tensor to_tensor(nanobind::handle value, std::vector<nanobind::object>& keep_alive);
/// A view of a NumPy array of one of its own types that needs no copy; nothing for any other value.
std::optional<Tensor> view_plain_array(nanobind::handle value, bool to_write);

/// A NumPy array, or on a GPU a `DeviceArray`, that shares the tensor's elements.
nanobind::object to_array(Tensor tensor);

/// Names in a damaged file need not be UTF-8; such bytes are escaped.
nanobind::str to_text(std::string_view text);
/// A getter of a member as such text.
template <class Owner>
auto text_of(std::string Owner::* member) {
  return [member](const Owner& owner) { return to_text(owner.*member); };
}

inline std::string_view view_bytes(nanobind::handle object) {
  const auto bytes = nanobind::cast<nanobind::bytes>(object);
  return {bytes.c_str(), bytes.size()};
}

}  // namespace fusewright::python
