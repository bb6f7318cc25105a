#include "weight_watch.h"

#include <nanobind/stl/map.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <cstring>
#include <optional>

#include "torch_call.h"

namespace nb = nanobind;
using namespace nb::literals;

namespace fusewright::python {
namespace {

class WeightWatch {
 public:
  WeightWatch(const nb::list& tensors, const std::vector<size_t>& positions, const std::vector<size_t>& frozen,
              const std::map<size_t, size_t>& compared) {
    for (const size_t position : positions) identities_.emplace_back(position, tensors[position].ptr());
    for (const size_t position : frozen) {
      const nb::object tensor = tensors[position];
      Weight& weight = weights_.emplace_back(Weight{position, address_of(tensor)});
      if (!nb::cast<bool>(tensor.attr("is_inference")())) weight.version = version_of(tensor);
      if (compared.contains(position)) weight.bytes.assign(weight.data, weight.data + compared.at(position));
    }
  }

  bool is_of(const nb::list& tensors) const {
    return std::ranges::all_of(identities_,
                               [&](const auto& known) { return tensors[known.first].ptr() == known.second; });
  }

  std::vector<size_t> changed(const nb::list& tensors) const {
    std::vector<size_t> positions;
    for (const auto& [position, data, version, bytes] : weights_) {
      const nb::object tensor = tensors[position];
      if (address_of(tensor) != data || (version && version_of(tensor) != version) ||
          (!bytes.empty() && std::memcmp(data, bytes.data(), bytes.size()) != 0)) {
        positions.push_back(position);
      }
    }
    return positions;
  }

 private:
  struct Weight {
    size_t position;
    const std::byte* data;
    std::optional<int64_t> version;
    std::vector<std::byte> bytes;
  };

  int64_t version_of(nb::handle tensor) const { return nb::cast<int64_t>(tensor.attr(version_)); }

  std::vector<std::pair<size_t, const PyObject*>> identities_;
  std::vector<Weight> weights_;
  nb::str version_ = interned("_version");
};

}  // namespace

void bind_weight_watch(nb::module_& module) {
  nb::class_<WeightWatch>(module, "WeightWatch", "The state of some of a list of PyTorch's tensors.")
      .def(nb::init<const nb::list&, const std::vector<size_t>&, const std::vector<size_t>&,
                    const std::map<size_t, size_t>&>(),
           "tensors"_a, "positions"_a, "frozen"_a, "compared"_a)
      .def("is_of", &WeightWatch::is_of, "tensors"_a)
      .def("changed", &WeightWatch::changed, "tensors"_a);
}

}  // namespace fusewright::python
