#include "engines/native/gpu/libraries/libraries.h"

#include <algorithm>
#include <bit>

#include "base/check.h"
#include "engines/native/gpu/libraries/library_api.h"
#include "engines/native/gpu/libraries/library_attention.h"

namespace fusewright::native::gpu {
namespace {

using cuda::Cublas;
using cuda::Cudnn;
using cuda::Handle;
using cuda::Owner;

constexpr float kOne = 1;
constexpr float kZero = 0;
/// What NVIDIA advises for an H100.
constexpr uint64_t kMostWorkspaceBytes = 32 << 20;
/// cuDNN's tensor-core kernels need channels in multiples of this.
constexpr int64_t kChannelMultiple = 8;

/// A matrix as cuBLASLt sees it, by columns whose elements lie side by side.
struct Matrix {
  Run along;
  Run across;
  bool is_along_depth;
};

std::optional<Matrix> as_matrix(const Operand& operand) {
  if (operand.lines.size() != 1 || operand.depth.size() != 1) return std::nullopt;
  if (operand.depth[0].stride == 1) return Matrix{operand.depth[0], operand.lines[0], true};
  if (operand.lines[0].stride == 1) return Matrix{operand.lines[0], operand.depth[0], false};
  return std::nullopt;
}

Dim batch_stride(const Operand& operand) {
  return operand.batches.layout.empty() ? 0 : operand.batches.layout[0].stride;
}

template <class Setter, class Value>
void set(const Setter& setter, const Owner& descriptor, int attribute, Value value) {
  setter(descriptor.get(), attribute, static_cast<const void*>(&value), sizeof value);
}

/// cuBLASLt's matrices are column-major, so it computes our result's transpose, from B first and A second.
void prepare_matmul(const std::shared_ptr<LibrarySession>& session, const Contraction& product, const SizeValues& sizes,
                    const LibraryResult& result, Schedule& schedule) {
  const Cublas& api = *cuda::cublas();
  const auto make_layout = [&](DType type, const Matrix& matrix, Dim stride) {
    Owner layout =
        make_descriptor(api.create_layout, api.destroy_layout, code_of<Cublas>(type), sizes(matrix.along.extent),
                        sizes(matrix.across.extent), sizes(matrix.across.stride));
    set(api.set_layout, layout, Cublas::kBatchCount, static_cast<int32_t>(sizes(product.batches)));
    set(api.set_layout, layout, Cublas::kBatchStride, sizes(stride));
    return layout;
  };
  const Matrix first_matrix = *as_matrix(product.b);
  const Matrix second_matrix = *as_matrix(product.a);
  const Owner first = make_layout(product.b.type, first_matrix, batch_stride(product.b));
  const Owner second = make_layout(product.a.type, second_matrix, batch_stride(product.a));
  const Owner results =
      make_layout(result.type, {{product.columns, 1}, {product.rows, product.columns}}, product.rows * product.columns);

  // Every buffer starts at a multiple of a vector.
  const auto alignment = [&](size_t place, DType type) {
    return 1U << std::countr_zero(schedule.call->places[place].offset * size_of(type) | kVectorBytes);
  };
  const Owner operation = make_descriptor(
      api.create_product, api.destroy_product,
      product.precision == Precision::TensorFloat32 ? Cublas::kTf32Products : Cublas::kFloat32Sums, Cublas::kFloat32);
  set(api.set_product, operation, Cublas::kTransposeFirst, int32_t{first_matrix.is_along_depth});
  set(api.set_product, operation, Cublas::kTransposeSecond, int32_t{!second_matrix.is_along_depth});
  const uint32_t epilogue = (result.has_bias ? Cublas::kBias : 0) | (result.rectifies ? Cublas::kRelu : 0);
  set(api.set_product, operation, Cublas::kEpilogue, std::max(epilogue, Cublas::kNoEpilogue));
  // The choice of an algorithm looks only at this address's alignment.
  if (result.has_bias) set(api.set_product, operation, Cublas::kBiasAddress, uint64_t{alignment(3, result.type)});

  const Owner preference = make_descriptor(api.create_preference, api.destroy_preference);
  set(api.set_preference, preference, Cublas::kMostWorkspace, kMostWorkspaceBytes);
  set(api.set_preference, preference, Cublas::kReductions, Cublas::kReduceInFloat32);
  for (int attribute = Cublas::kFirstAlignment;
       const uint32_t bytes : {alignment(1, product.b.type), alignment(0, product.a.type), alignment(2, result.type),
                               alignment(2, result.type)}) {
    set(api.set_preference, preference, attribute++, bytes);
  }
  Cublas::Choice choice{};
  int choices = 0;
  const cuda::ContextScope scope(session->device);
  api.choose(session->handle.get(), operation.get(), first.get(), second.get(), results.get(), results.get(),
             preference.get(), 1, &choice, &choices);
  if (choices == 0 || choice.status != 0) fail("cuBLASLt has no algorithm for a {}", product.describe(sizes, {}));

  schedule.scratch_bytes = static_cast<int64_t>(choice.workspace_bytes);
  schedule.call->queue = [=, &api](std::span<void* const> places, void* scratch, Handle stream) {
    const std::scoped_lock lock(session->mutex);
    if (result.has_bias) set(api.set_product, operation, Cublas::kBiasAddress, cuda::address_of(places[3]));
    api.multiply(session->handle.get(), operation.get(), &kOne, places[1], first.get(), places[0], second.get(), &kZero,
                 places[2], results.get(), places[2], results.get(), &choice.algorithm, scratch, choice.workspace_bytes,
                 stream);
  };
}

int arithmetic_for(Precision precision) {
  if (precision == Precision::Float32) return Cudnn::kWithoutTensorCores;
  return precision == Precision::TensorFloat32 ? Cudnn::kUsualArithmetic : Cudnn::kTensorCores;
}

void prepare_conv(const std::shared_ptr<LibrarySession>& session, const prim::Conv& conv, Precision precision,
                  const std::array<Dims, 3>& shapes, const SizeValues& sizes, DType type, Schedule& schedule) {
  const Cudnn& api = *cuda::cudnn();
  const cuda::ContextScope scope(session->device);
  const auto make_image = [&](const Dims& shape) {
    Owner image = make_descriptor(api.create_tensor, api.destroy_tensor);
    api.set_tensor(image.get(), Cudnn::kChannelsLast, code_of<Cudnn>(type), sizes(shape[0]), sizes(shape[1]),
                   sizes(shape[2]), sizes(shape[3]));
    return image;
  };
  const Owner x = make_image(shapes[0]);
  const Owner y = make_image(shapes[2]);
  const Owner filters = make_descriptor(api.create_filter, api.destroy_filter);
  api.set_filter(filters.get(), code_of<Cudnn>(type), Cudnn::kChannelsLast, sizes(shapes[1][0]), sizes(shapes[1][1]),
                 sizes(shapes[1][2]), sizes(shapes[1][3]));
  const Owner window = make_descriptor(api.create_window, api.destroy_window);
  api.set_window(window.get(), sizes(conv.before[0]), sizes(conv.before[1]), conv.strides[0], conv.strides[1],
                 conv.dilations[0], conv.dilations[1], Cudnn::kCrossCorrelation, Cudnn::kFloat32);
  api.set_arithmetic(window.get(), arithmetic_for(precision));

  size_t bytes = 0;
  const std::scoped_lock lock(session->mutex);
  api.set_stream(session->handle.get(), cuda::current_stream());  // The last one may be gone.
  api.workspace_bytes(session->handle.get(), x.get(), filters.get(), window.get(), y.get(), Cudnn::kImplicitProduct,
                      &bytes);
  schedule.scratch_bytes = static_cast<int64_t>(bytes);
  schedule.call->queue = [=, &api](std::span<void* const> places, void* scratch, Handle stream) {
    const std::scoped_lock queue_lock(session->mutex);
    api.set_stream(session->handle.get(), stream);
    api.convolve(session->handle.get(), &kOne, x.get(), places[0], filters.get(), places[1], window.get(),
                 Cudnn::kImplicitProduct, scratch, bytes, &kZero, y.get(), places[2]);
  };
}

}  // namespace

template <class Api>
bool Libraries::open(Session& session, const Api* api, void (*destroy)(void*)) {
  if (!session) {
    const cuda::ContextScope scope(*device_);
    Handle handle = nullptr;
    // A library may be too new for the driver.
    const bool works = api != nullptr && api->create.unchecked(&handle) == 0;
    session.emplace(works ? new LibrarySession{*device_, cuda::own(*device_, handle, destroy)} : nullptr);
  }
  return *session != nullptr;
}

bool Libraries::open_cudnn() {
  return open(cudnn_, cuda::cudnn(), [](Handle done) { cuda::cudnn()->destroy.unchecked(done); });
}

bool Libraries::is_worthwhile(const Contraction& contraction) const {
  const auto least_products = static_cast<int64_t>(std::min(least_operations_ / 2, 0x1p62));
  return device_ && contraction.a.type == contraction.word_type() &&
         guard_less(least_products, contraction.batches * contraction.rows * contraction.columns * contraction.depth);
}

bool Libraries::takes_matrices(const Operand& operand) {
  const std::optional<Matrix> matrix = as_matrix(operand);
  return matrix && operand.batches.layout.size() <= 1 &&
         guard_less_equal(matrix->along.extent, matrix->across.stride) && guard_less_equal(0, batch_stride(operand)) &&
         open(cublas_, cuda::cublas(), [](Handle done) { cuda::cublas()->destroy.unchecked(done); });
}

LibraryLayer Libraries::matmul(const Contraction& contraction) const {
  return {"cuBLASLt",
          contraction,
          contraction.a.batches,
          contraction.b.batches,
          true,
          true,
          [session = *cublas_, contraction](const SizeValues& sizes, const LibraryResult& result, Schedule& schedule) {
            prepare_matmul(session, contraction, sizes, result, schedule);
          }};
}

bool Libraries::takes_conv(const prim::Conv& conv, const Strided& x, const Strided& weights, const Dims& shape) {
  const auto is_whole = [](Dim count) { return exact_div(count, kChannelMultiple).has_value(); };
  return x.rank() == 4 && conv.groups == 1 && conv.before == conv.after && is_whole(x.shape[1]) && is_whole(shape[1]) &&
         is_whole(x.offset) && is_whole(weights.offset) && guard_less(product(x.shape), INT32_MAX) &&
         guard_less(product(shape), INT32_MAX) && open_cudnn();
}

LibraryLayer Libraries::conv(const Contraction& contraction, const prim::Conv& conv, const Strided& x,
                             const Strided& weights, const Dims& shape) const {
  return {
      "cuDNN",
      contraction,
      {x.buffer, x.offset},
      {weights.buffer, weights.offset},
      false,
      false,
      [session = *cudnn_, conv, precision = contraction.precision, shapes = std::array{x.shape, weights.shape, shape}](
          const SizeValues& sizes, const LibraryResult& result, Schedule& schedule) {
        prepare_conv(session, conv, precision, shapes, sizes, result.type, schedule);
      }};
}

std::unique_ptr<Kernel> Libraries::attention(const Attention& attention) {
  const std::optional<PlainAttention> plain = device_ ? as_plain(attention) : std::nullopt;
  if (!plain || plain->operations <= least_operations_ || !open_cudnn()) return nullptr;
  return make_library_attention(*cudnn_, *plain);
}

}  // namespace fusewright::native::gpu
