#include "device_arrays.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>

#include <algorithm>
#include <array>
#include <bit>

#include "arrays.h"
#include "base/check.h"
#include "interrupts.h"

namespace nb = nanobind;
using namespace nb::literals;

namespace fusewright::python {
namespace {

using Code = nb::dlpack::dtype_code;
using nb::dlpack::dltensor;

constexpr int kCuda = nb::device::cuda::value;
/// DLPack's name for the default stream, which is also one of the driver's.
constexpr uintptr_t kDefaultStream = 1;

constexpr auto kTypes = std::to_array<std::pair<DType, Code>>({{DType::Float32, Code::Float},
                                                               {DType::Float16, Code::Float},
                                                               {DType::Float64, Code::Float},
                                                               {DType::BFloat16, Code::Bfloat},
                                                               {DType::Int8, Code::Int},
                                                               {DType::Int16, Code::Int},
                                                               {DType::Int32, Code::Int},
                                                               {DType::Int64, Code::Int},
                                                               {DType::UInt8, Code::UInt},
                                                               {DType::UInt16, Code::UInt},
                                                               {DType::UInt32, Code::UInt},
                                                               {DType::UInt64, Code::UInt},
                                                               {DType::Bool, Code::Bool},
                                                               {DType::Complex64, Code::Complex},
                                                               {DType::Complex128, Code::Complex},
                                                               {DType::Float8E4M3FN, Code::Float8_E4M3FN},
                                                               {DType::Float8E4M3FNUZ, Code::Float8_E4M3FNUZ},
                                                               {DType::Float8E5M2, Code::Float8_E5M2},
                                                               {DType::Float8E5M2FNUZ, Code::Float8_E5M2FNUZ},
                                                               {DType::Float8E8M0, Code::Float8_E8M0FNU}});

nb::dlpack::dtype dlpack_type(const std::pair<DType, Code>& type) {
  return {static_cast<uint8_t>(type.second), static_cast<uint8_t>(8 * size_of(type.first)), 1};
}

struct DeviceArray {
  Tensor tensor;
  cuda::Handle stream;  ///< The one that makes it.
};

cuda::Handle to_stream(uintptr_t number) {
  return number == kDefaultStream ? nullptr : std::bit_cast<cuda::Handle>(number);
}

/// The table through which a class such as PyTorch's shows its tensors and its stream, since DLPack 1.3.
struct ExchangeFunctions {
  uint32_t major_version;
  uint32_t minor_version;
  std::array<const void*, 4> unused;
  int (*view)(void* object, dltensor* tensor);
  int (*current_stream)(int device_type, int32_t device, cuda::Handle* stream);
};

/// What a value on a GPU tells without any work.
struct Glance {
  Device device;
  std::optional<cuda::Handle> stream;
  std::optional<dltensor> view;
};

std::optional<Glance> glance_at(nb::handle value) {
  if (is_numpy_array(value)) return std::nullopt;
  if (const DeviceArray* own = nullptr; !value.is_none() && nb::try_cast(value, own))
    return Glance{own->tensor.device(), own->stream};
  if (const nb::object table = nb::getattr(value.type(), "__dlpack_c_exchange_api__", nb::none());
      nb::isinstance<nb::capsule>(table)) {
    const auto& functions = *static_cast<const ExchangeFunctions*>(nb::borrow<nb::capsule>(table).data());
    if (dltensor view; functions.major_version == nb::dlpack::major_version && functions.view != nullptr) {
      if (functions.view(value.ptr(), &view) != 0) {
        PyErr_Clear();  // Reading it as an array will say what is wrong.
        return std::nullopt;
      }
      if (view.device.device_type != kCuda) return std::nullopt;
      cuda::Handle stream = nullptr;
      if (functions.current_stream(kCuda, view.device.device_id, &stream) != 0) throw nb::python_error();
      return Glance{{Device::Kind::Cuda, view.device.device_id}, stream, view};
    }
  }
  if (!nb::hasattr(value, "__dlpack_device__")) return std::nullopt;
  const auto [kind, index] = nb::cast<std::pair<int, int>>(value.attr("__dlpack_device__")());
  return kind == kCuda ? std::optional(Glance{{Device::Kind::Cuda, index}}) : std::nullopt;
}

bool is_dense(const dltensor& view) {
  if (view.strides == nullptr || std::count(view.shape, view.shape + view.ndim, 0) > 0) return true;
  for (int64_t axis = view.ndim, stride = 1; axis-- > 0; stride *= view.shape[axis]) {
    if (view.shape[axis] != 1 && view.strides[axis] != stride) return false;
  }
  return true;
}

nb::object export_array(const DeviceArray& array, std::optional<intptr_t> stream, const nb::kwargs& options) {
  const Tensor& tensor = array.tensor;
  const nb::dlpack::dtype type = to_dlpack(tensor.type());
  const cuda::Handle consumer = to_stream(stream.value_or(kDefaultStream));
  if (stream != -1) cuda::order_streams(tensor.device(), array.stream, consumer);
  // Released memory serves its own stream again at once, so work on any other must be over by then.
  const cuda::Owner wait = consumer == array.stream ? nullptr : cuda::own(tensor.device(), nullptr, [](void*) {
    cuda::driver().synchronize_context.unchecked();
  });
  using Held = std::pair<Tensor, cuda::Owner>;
  const nb::capsule owner(new Held(tensor, wait), [](void* held) noexcept { delete static_cast<Held*>(held); });
  const std::vector<size_t> shape(tensor.shape().begin(), tensor.shape().end());
  return nb::ndarray<nb::array_api>(tensor.data(), shape.size(), shape.data(), owner, nullptr, type, kCuda,
                                    tensor.device().index)
      .cast()
      .attr("__dlpack__")(**options);
}

nb::object copy_to_numpy(const DeviceArray& array) {
  const CudaStreamScope scope(array.stream);
  return to_array(without_gil([&] { return copy_to({}, array.tensor); }));
}

void copy_from(DeviceArray* array, nb::handle value, std::string_view device_name) {
  const auto [device, architecture] = parse_device(device_name);
  if (device.is_cpu() || architecture) fail("'{}' names no GPU", device_name);
  std::vector<nb::object> keep_alive;
  new (array) DeviceArray{copy_to(device, to_tensor(value, keep_alive)), nullptr};
  cuda::synchronize(device);
}

}  // namespace

nb::dlpack::dtype to_dlpack(DType type) {
  const auto* const known = std::ranges::find(kTypes, type, &std::pair<DType, Code>::first);
  if (known == kTypes.end()) throw nb::buffer_error(fmt::format("DLPack cannot carry {}", name_of(type)).c_str());
  return dlpack_type(*known);
}

void bind_device_arrays(nb::module_& module) {
  nb::class_<DeviceArray>(module, "DeviceArray",
                          "An array on a GPU, which other libraries take by DLPack without a copy.")
      .def("__init__", copy_from, "array"_a, "device"_a = "cuda")
      .def_prop_ro("shape",
                   [](const DeviceArray& array) {
                     nb::list sizes;
                     for (const int64_t size : array.tensor.shape()) sizes.append(size);
                     return nb::tuple(sizes);
                   })
      .def_prop_ro("dtype", [](const DeviceArray& array) { return name_of(array.tensor.type()); })
      .def_prop_ro("device", [](const DeviceArray& array) { return to_string(array.tensor.device()); })
      .def("numpy", copy_to_numpy, "Waits for the elements, and copies them to the CPU.")
      .def("__dlpack__", export_array, "stream"_a = nb::none(), "options"_a)
      .def("__dlpack_device__", [](const DeviceArray& array) { return std::pair(kCuda, array.tensor.device().index); });
}

std::optional<Tensor> to_device_tensor(nb::handle value, std::vector<nb::object>& keep_alive) {
  std::optional<Glance> glance = glance_at(value);
  if (!glance) return std::nullopt;
  keep_alive.push_back(nb::borrow(value));
  if (glance->stream) {
    cuda::order_streams(glance->device, *glance->stream, cuda::current_stream());
    if (!glance->view) return nb::cast<const DeviceArray&>(value).tensor;
  } else {
    // A capsule that nobody has taken over releases its tensor itself.
    const uintptr_t stream = std::max(reinterpret_cast<uintptr_t>(cuda::current_stream()), kDefaultStream);
    const nb::handle capsule = keep_alive.emplace_back(value.attr("__dlpack__")("stream"_a = stream));
    glance->view = *static_cast<const dltensor*>(nb::cast<nb::capsule>(capsule).data("dltensor"));
  }
  const dltensor& view = *glance->view;
  if (!is_dense(view)) {
    std::optional<Tensor> dense =
        to_device_tensor(value.attr(nb::hasattr(value, "contiguous") ? "contiguous" : "copy")(), keep_alive);
    if (!dense || glance->stream == cuda::current_stream()) return dense;
    // Its library would use the copy's memory again, on its own stream, as soon as the call returns.
    dense = copy_to(glance->device, *dense);
    cuda::synchronize(glance->device);
    return dense;
  }
  const auto* const type = std::ranges::find(kTypes, view.dtype, dlpack_type);
  if (type == kTypes.end())
    fail("DLPack's elements of code {} and {} bits are not supported", view.dtype.code, view.dtype.bits);
  return Tensor(type->first, Shape(view.shape, view.shape + view.ndim),
                static_cast<std::byte*>(view.data) + view.byte_offset, {}, glance->device);
}

nb::object to_device_array(Tensor tensor) { return nb::cast(DeviceArray{std::move(tensor), cuda::current_stream()}); }

CallStream::CallStream(nb::handle feed, std::optional<uintptr_t> stream) {
  if (stream) {
    scope_.emplace(to_stream(*stream));
    return;
  }
  const auto look_at = [&](nb::handle value) {
    const std::optional<Glance> glance = glance_at(value);
    if (!glance) return;
    if (glance->stream && !scope_) scope_.emplace(*glance->stream);
    if (glance->stream != cuda::current_stream()) waits_for_ = glance->device;
  };
  if (PyDict_Check(feed.ptr())) {
    for (const auto& [name, value] : nb::borrow<nb::dict>(feed)) look_at(value);
  } else if (nb::hasattr(feed, "keys")) {
    for (const nb::handle name : feed.attr("keys")()) look_at(feed[name]);
  }
}

void CallStream::protect_inputs() const {
  if (waits_for_) without_gil([&] { cuda::synchronize(*waits_for_); });
}

}  // namespace fusewright::python
