#include "torch_call.h"

#include <malloc.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <ranges>

#include "base/memory.h"
#include "base/openmp.h"
#include "calibration.h"
#include "device/device.h"
#include "device_arrays.h"
#include "graph/element_type.h"
#include "interrupts.h"
#include "loaded_model.h"
#include "model/session.h"
#include "runtime/heap.h"

namespace nb = nanobind;
using namespace nb::literals;

namespace fusewright::python {
namespace {

/// `malloc` recycles smaller blocks well, and sooner.
constexpr int64_t kLeastHeapBytes = 64 << 10;

/// How a tensor of PyTorch's stands for an input or output of the model. Read from Python's `Port`.
struct TorchPort {
  explicit TorchPort(nb::handle port)
      : dtype(port.attr("dtype")),
        type(element_type(nb::cast<int64_t>(port.attr("onnx_type")))),
        device(parse_device(nb::str(nb::getattr(port, "device")).c_str()).device),
        order(nb::cast<std::vector<size_t>>(port.attr("order"))),
        overwrites(nb::cast<std::optional<size_t>>(port.attr("overwrites"))),
        is_transient(nb::cast<bool>(port.attr("is_transient"))) {}

  nb::object dtype;
  DType type;
  Device device;
  /// The tensor's axis for each of the model's, which are dense and row-major. An input is broadcast along any other.
  std::vector<size_t> order;
  /// The argument that an output is written into.
  std::optional<size_t> overwrites;
  /// Whether an output may lie in our heap.
  bool is_transient;
};

int64_t item(nb::handle tuple, size_t index) { return PyLong_AsLongLong(PyTuple_GET_ITEM(tuple.ptr(), index)); }

/// A size travels in the shape of an empty tensor, where the compiler keeps it symbolic: it is the first axis less the
/// second.
Tensor size_as_tensor(int64_t size) {
  return {DType::Float32, {std::max<int64_t>(size, 0), std::max<int64_t>(-size, 0), 0}, nullptr};
}

Tensor real_as_tensor(double value) {
  Tensor tensor(DType::Float64, {});
  tensor.as<double>()[0] = value;
  return tensor;
}

nb::object as_tuple(const Shape& numbers) {
  nb::object tuple = nb::steal(PyTuple_New(std::ssize(numbers)));
  for (size_t index = 0; index < numbers.size(); ++index)
    PyTuple_SET_ITEM(tuple.ptr(), index, PyLong_FromLongLong(numbers[index]));
  return tuple;
}

/// A tensor of PyTorch's that keeps the block.
nb::object lend(const std::shared_ptr<std::byte>& block, DType type, const Shape& sizes, const Shape& strides) {
  using Held = std::shared_ptr<std::byte>;
  const nb::capsule owner(new Held(block), [](void* held) noexcept { delete static_cast<Held*>(held); });
  const std::vector<size_t> shape(sizes.begin(), sizes.end());
  return nb::ndarray<nb::pytorch>(block.get(), shape.size(), shape.data(), owner, strides.data(), to_dlpack(type),
                                  nb::device::cpu::value)
      .cast();
}

class TorchCall {
 public:
  TorchCall(nb::object model, const nb::list& inputs, const nb::list& outputs, nb::object allocate,
            const std::optional<OpenMp>& threads)
      : model_(std::move(model)), allocate_(std::move(allocate)), threads_(threads) {
    for (const nb::handle port : inputs) inputs_.emplace_back(port);
    for (const nb::handle port : outputs) outputs_.emplace_back(port);
  }

  nb::object call(const nb::list& arguments, uintptr_t stream) const {
    const std::optional<std::vector<Tensor>> inputs = read(arguments);
    if (!inputs) return nb::none();
    const Model model = model_to_run(nb::cast<LoadedModel&>(model_));
    nb::list results;
    without_gil([&] {
      const OpenMpScope threads(threads_ ? &*threads_ : nullptr);
      const runtime::HeapScope memory(*heap_);
      const CudaStreamScope ordered(reinterpret_cast<void*>(stream));  // NOLINT(performance-no-int-to-ptr)
      const auto allocate = [&](std::span<const flow::TensorType> types) {
        const nb::gil_scoped_acquire held;
        return make_outputs(types, arguments, results);
      };
      Session& session = *model.session();
      session.naming_source([&] { session.run_into(session.signature().check(*inputs), allocate); });
    });
    return results;
  }

 private:
  /// The tensors come first, and then the numbers. Nothing if a tensor does not lie as its port says.
  std::optional<std::vector<Tensor>> read(const nb::list& arguments) const {
    std::vector<Tensor> tensors;
    tensors.reserve(arguments.size());
    for (const nb::handle argument : arguments) {
      if (tensors.size() < inputs_.size()) {
        std::optional<Tensor> tensor = view(argument, inputs_[tensors.size()]);
        if (!tensor) return std::nullopt;
        tensors.push_back(std::move(*tensor));
      } else if (nb::isinstance<nb::float_>(argument)) {
        tensors.push_back(real_as_tensor(nb::cast<double>(argument)));
      } else {
        tensors.push_back(size_as_tensor(nb::cast<int64_t>(argument)));
      }
    }
    return tensors;
  }

  std::optional<Tensor> view(nb::handle tensor, const TorchPort& port) const {
    if (const nb::object dtype = tensor.attr(dtype_); !dtype.is(port.dtype)) {
      fail("a tensor was traced as {}, but is {}", nb::str(port.dtype).c_str(), nb::str(dtype).c_str());
    }
    const auto sizes = nb::cast<nb::tuple>(tensor.attr(shape_));
    const auto strides = nb::cast<nb::tuple>(tensor.attr(stride_)());
    Shape shape;
    shape.reserve(port.order.size());
    for (const size_t axis : port.order) {
      if (axis >= sizes.size()) fail("a tensor of rank {} has no axis {}", sizes.size(), axis);
      shape.push_back(item(sizes, axis));
    }
    Tensor viewed(port.type, std::move(shape), address_of(tensor), {}, port.device);
    if (viewed.elements() == 0) return viewed;

    int64_t dense = 1;
    for (const size_t axis : std::views::reverse(port.order)) {
      if (item(sizes, axis) != 1 && item(strides, axis) != dense) return std::nullopt;
      dense *= item(sizes, axis);
    }
    for (size_t axis = 0; port.order.size() < sizes.size() && axis < sizes.size(); ++axis) {
      const bool moves = item(sizes, axis) > 1 && item(strides, axis) != 0;
      if (moves && std::ranges::count(port.order, axis) == 0) return std::nullopt;
    }
    return viewed;
  }

  /// Appends PyTorch's tensors to `results`, and gives views of them.
  std::vector<Tensor> make_outputs(std::span<const flow::TensorType> types, const nb::list& arguments,
                                   nb::list& results) const {
    std::vector<Tensor> tensors;
    tensors.reserve(types.size());
    for (const auto& [type, shape, device] : types) {
      const TorchPort& port = outputs_.at(tensors.size());
      if (type != port.type || shape.size() != port.order.size()) {
        fail("output {} should be {} of rank {}, but is {}[{}]", tensors.size(), name_of(port.type), port.order.size(),
             name_of(type), fmt::join(shape, ","));
      }
      const nb::object result = port.overwrites ? nb::object(arguments[*port.overwrites]) : make_tensor(port, shape);
      tensors.emplace_back(type, shape, address_of(result), nullptr, port.device);
      results.append(result);
    }
    return tensors;
  }

  nb::object make_tensor(const TorchPort& port, const Shape& shape) const {
    Shape sizes(shape.size());
    Shape strides(shape.size());
    int64_t stride = 1;
    for (size_t index = shape.size(); index-- > 0;) {
      sizes[port.order[index]] = shape[index];
      strides[port.order[index]] = std::exchange(stride, stride * std::max<int64_t>(shape[index], 1));
    }
    const int64_t bytes = port.device.is_cpu() ? count_elements(shape) * static_cast<int64_t>(size_of(port.type)) : 0;
    if (port.is_transient && bytes >= kLeastHeapBytes) return lend(heap_->allocate(bytes), port.type, sizes, strides);
    nb::object tensor = allocate_(as_tuple(sizes), as_tuple(strides), port.dtype);
    if (std::cmp_greater_equal(bytes, kHugePage)) prefer_huge_pages(address_of(tensor), bytes);
    return tensor;
  }

  nb::object model_;
  std::vector<TorchPort> inputs_;
  std::vector<TorchPort> outputs_;
  nb::object allocate_;
  std::optional<OpenMp> threads_;
  std::shared_ptr<runtime::Heap> heap_ = runtime::Heap::shared();
  nb::str dtype_ = interned("dtype");
  nb::str shape_ = interned("shape");
  nb::str stride_ = interned("stride");
};

}  // namespace

nb::str interned(const char* text) { return nb::steal<nb::str>(PyUnicode_InternFromString(text)); }

std::byte* address_of(nb::handle tensor) {
  static const nb::handle kMethod = interned("data_ptr").release();
  return static_cast<std::byte*>(PyLong_AsVoidPtr(tensor.attr(kMethod)().ptr()));
}

void bind_torch_call(nb::module_& module) {
  module.def(
      "release_free_memory",
      [] {
        runtime::Heap::shared()->trim();
        malloc_trim(0);
      },
      "Returns to the system what the heap and `malloc` hold unused.");
  nb::class_<OpenMp>(module, "OpenMp", "Another library's threads.").def_static("of_library", OpenMp::of_library);
  nb::class_<TorchCall>(module, "TorchCall", "Runs a model on PyTorch's tensors where they lie.")
      .def(nb::init<nb::object, const nb::list&, const nb::list&, nb::object, const std::optional<OpenMp>&>(),
           "model"_a, "inputs"_a, "outputs"_a, "allocate"_a, "threads"_a.none())
      .def("__call__", &TorchCall::call, "arguments"_a, "stream"_a);
}

}  // namespace fusewright::python
