// Stand-ins for cuBLASLt and cuDNN, which compute what NVIDIA's headers say in plain loops.

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>

#include "driver.h"
#include "engines/native/gpu/libraries/library_api.h"
#include "types.h"

namespace fusewright::cuda {
namespace {

using emulator::call;
using emulator::Gpu;
using emulator::Type;

/// Every descriptor: the numbers that it was made from, and the attributes that were set.
struct Descriptor {
  std::vector<int64_t> numbers;
  std::map<int, int64_t> attributes;
  std::map<int, std::vector<int64_t>> lists;  ///< The attributes of cuDNN's graph API.
};

constexpr int kNotSupported = 15;
/// More than they need, so that its allocation is checked.
constexpr size_t kWorkspaceBytes = 4096;

Descriptor& described(Handle handle) { return *static_cast<Descriptor*>(handle); }

int create(Handle* handle, std::vector<int64_t> numbers = {}) {
  *handle = new Descriptor{std::move(numbers)};
  return 0;
}

int destroy(Handle handle) {
  delete &described(handle);
  return 0;
}

int describe(Handle handle, std::vector<int64_t> numbers) {
  described(handle).numbers = std::move(numbers);
  return 0;
}

int set(Handle handle, int attribute, const void* value, size_t bytes) {
  std::memcpy(&(described(handle).attributes[attribute] = 0), value, bytes);
  return 0;
}

/// Floats in device memory, by a type's code in either library.
struct Elements {
  Elements(Gpu& gpu, const void* start, int64_t code)
      : memory(gpu.memory),
        start(address_of(start)),
        type(*Type::named(code == Cublas::kFloat32   ? "f32"
                          : code == Cublas::kFloat16 ? "f16"
                                                     : "bf16")) {}

  std::byte* at(int64_t index) const { return memory.at(start + index * type.bytes(), type.bytes()); }
  double operator[](int64_t index) const {
    uint64_t bits = 0;
    std::memcpy(&bits, at(index), type.bytes());
    return type.decode(bits);
  }
  /// As the tensor cores take a float32, if they may.
  double factor(int64_t index, bool is_tf32) const {
    constexpr uint32_t kKept = 0xFFFFE000;
    const auto bits = std::bit_cast<uint32_t>(static_cast<float>((*this)[index]));
    return std::bit_cast<float>(is_tf32 ? bits & kKept : bits);
  }
  void store(int64_t index, double value) const {
    const uint64_t bits = type.encode(value);
    std::memcpy(at(index), &bits, type.bytes());
  }

  emulator::DeviceMemory& memory;
  DevicePointer start;
  Type type;
};

/// Column-major, before any transposition.
struct Matrix {
  Matrix(const void* start, Handle layout, bool transposed)
      : start(start),
        code(described(layout).numbers[0]),
        rows(described(layout).numbers[1]),
        columns(described(layout).numbers[2]),
        column_stride(described(layout).numbers[3]),
        batches(described(layout).attributes[Cublas::kBatchCount]),
        batch_stride(described(layout).attributes[Cublas::kBatchStride]) {
    if (column_stride < rows) fail("the columns of a matrix overlap");
    if (transposed) std::swap(rows, columns);
    if (transposed) std::swap(row_stride, column_stride);
  }

  int64_t offset(int64_t batch, int64_t row, int64_t column) const {
    return batch * batch_stride + row * row_stride + column * column_stride;
  }

  const void* start;
  int64_t code, rows, columns, row_stride = 1, column_stride, batches, batch_stride;
};

void multiply(Gpu& gpu, const Matrix& a, const Matrix& b, const Matrix& d, int64_t epilogue, const void* bias_start,
              bool is_tf32) {
  if (a.code != b.code || a.columns != b.rows || a.rows != d.rows || b.columns != d.columns)
    fail("the matrices differ");
  const Elements left(gpu, a.start, a.code), right(gpu, b.start, b.code), result(gpu, d.start, d.code),
      bias(gpu, bias_start, d.code);
  for (int64_t index = 0; index < d.batches * d.rows * d.columns; ++index) {
    const int64_t row = index % d.rows, column = index / d.rows % d.columns, batch = index / d.rows / d.columns;
    double sum = (epilogue & Cublas::kBias) != 0 ? bias[row] : 0;
    for (int64_t k = 0; k < a.columns; ++k)
      sum += left.factor(a.offset(batch, row, k), is_tf32) * right.factor(b.offset(batch, k, column), is_tf32);
    result.store(d.offset(batch, row, column), (epilogue & Cublas::kRelu) != 0 ? std::max(sum, 0.0) : sum);
  }
}

/// A type's code, and the sizes of a tensor whose channels are last in memory.
struct Image {
  Image(const void* start, Handle handle) : start(start) {
    const std::vector<int64_t>& numbers = described(handle).numbers;
    std::tie(code, items, channels, height, width) =
        std::tie(numbers[0], numbers[1], numbers[2], numbers[3], numbers[4]);
  }

  int64_t offset(int64_t item, int64_t row, int64_t column) const {
    return ((item * height + row) * width + column) * channels;
  }

  const void* start;
  int64_t code = 0, items = 0, channels = 0, height = 0, width = 0;
};

/// `window` has the paddings, the strides and the dilations.
void convolve(Gpu& gpu, const Image& x, const Image& w, const Image& y, std::span<const int64_t> window, bool is_tf32) {
  if (x.code != w.code || x.code != y.code || x.channels != w.channels || w.items != y.channels)
    fail("the tensors differ");
  const Elements image(gpu, x.start, x.code), filters(gpu, w.start, w.code), result(gpu, y.start, y.code);
  for (int64_t index = 0; index < y.offset(y.items, 0, 0); ++index) {
    const int64_t pixel = index / y.channels;
    double sum = 0;
    for (int64_t tap = 0; tap < w.height * w.width; ++tap) {
      const int64_t row = pixel / y.width % y.height * window[2] - window[0] + tap / w.width * window[4];
      const int64_t column = pixel % y.width * window[3] - window[1] + tap % w.width * window[5];
      if (row < 0 || row >= x.height || column < 0 || column >= x.width) continue;
      for (int64_t channel = 0; channel < x.channels; ++channel) {
        sum += image.factor(x.offset(pixel / y.width / y.height, row, column) + channel, is_tf32) *
               filters.factor(w.offset(index % y.channels, 0, tap) + channel, is_tf32);
      }
    }
    result.store(index, sum);
  }
}

const std::vector<int64_t>& list_of(Handle part, Cudnn::Attribute attribute) {
  return described(part).lists.at(attribute.name);
}
Handle part_of(Handle part, Cudnn::Attribute attribute) { return std::bit_cast<Handle>(list_of(part, attribute)[0]); }

/// By batch item, head, position and feature.
struct Heads {
  Heads(Handle tensor, Handle arguments)
      : code(list_of(tensor, Cudnn::kElement)[0]),
        sizes(list_of(tensor, Cudnn::kSizes)),
        strides(list_of(tensor, Cudnn::kStrides)) {
    const std::vector<int64_t>& numbers = list_of(arguments, Cudnn::kNumbers);
    const auto place = std::ranges::find(numbers, list_of(tensor, Cudnn::kNumber)[0]) - numbers.begin();
    start = std::bit_cast<const void*>(list_of(arguments, Cudnn::kAddresses).at(place));
  }

  /// `head` counts through the batch.
  int64_t offset(int64_t head, int64_t position, int64_t feature) const {
    return head / sizes[1] * strides[0] + head % sizes[1] * strides[1] + position * strides[2] + feature * strides[3];
  }

  const void* start = nullptr;
  int64_t code;
  std::vector<int64_t> sizes, strides;
};

void attend(Gpu& gpu, const Heads& q, const Heads& k, const Heads& v, const Heads& y, float scale) {
  if (q.sizes[3] != k.sizes[3] || k.sizes[2] != v.sizes[2] || q.sizes[2] != y.sizes[2] || v.sizes[3] != y.sizes[3])
    fail("the tensors differ");
  const Elements queries(gpu, q.start, q.code), keys(gpu, k.start, k.code), values(gpu, v.start, v.code),
      result(gpu, y.start, y.code);
  for (int64_t row = 0; row < q.sizes[0] * q.sizes[1] * q.sizes[2]; ++row) {
    const int64_t head = row / q.sizes[2], query = row % q.sizes[2];
    std::vector<double> weights;
    for (int64_t key = 0; key < k.sizes[2]; ++key) {
      double score = 0;
      for (int64_t feature = 0; feature < q.sizes[3]; ++feature)
        score += queries[q.offset(head, query, feature)] * keys[k.offset(head, key, feature)];
      weights.push_back(std::exp(scale * score));
    }
    for (int64_t feature = 0; feature < v.sizes[3]; ++feature) {
      double sum = 0;
      for (int64_t key = 0; key < k.sizes[2]; ++key) sum += weights[key] * values[v.offset(head, key, feature)];
      result.store(y.offset(head, query, feature), sum / std::reduce(weights.begin(), weights.end()));
    }
  }
}

int queue(Handle stream, void* workspace, const emulator::Work& work) {
  return call([&](Gpu& gpu) {
    enqueue(gpu, stream, [=](Gpu& owner) {
      std::fill_n(owner.memory.at(address_of(workspace), kWorkspaceBytes), kWorkspaceBytes, emulator::kPoison);
      work(owner);
    });
  });
}

}  // namespace

FUSEWRIGHT_CUBLAS_FUNCTIONS(FUSEWRIGHT_EXPORT)
FUSEWRIGHT_CUDNN_FUNCTIONS(FUSEWRIGHT_EXPORT)

extern "C" {

int cublasLtCreate(Handle* handle) { return create(handle); }
int cublasLtDestroy(Handle handle) { return destroy(handle); }
int cublasLtMatmulDescCreate(Handle* handle, int arithmetic, int /*scale*/) { return create(handle, {arithmetic}); }
int cublasLtMatmulDescDestroy(Handle handle) { return destroy(handle); }
int cublasLtMatmulPreferenceCreate(Handle* handle) { return create(handle); }
int cublasLtMatmulPreferenceDestroy(Handle handle) { return destroy(handle); }
int cublasLtMatrixLayoutDestroy(Handle handle) { return destroy(handle); }

int cublasLtMatrixLayoutCreate(Handle* handle, int type, uint64_t rows, uint64_t columns, int64_t stride) {
  return create(handle, {type, static_cast<int64_t>(rows), static_cast<int64_t>(columns), stride});
}

int cublasLtMatmulDescSetAttribute(Handle handle, int key, const void* value, size_t bytes) {
  return set(handle, key, value, bytes);
}
int cublasLtMatrixLayoutSetAttribute(Handle handle, int key, const void* value, size_t bytes) {
  return set(handle, key, value, bytes);
}
int cublasLtMatmulPreferenceSetAttribute(Handle handle, int key, const void* value, size_t bytes) {
  return set(handle, key, value, bytes);
}

/// It has no algorithm for an odd number of rows, so that a refusal is tested.
int cublasLtMatmulAlgoGetHeuristic(Handle, Handle, Handle first, Handle, Handle, Handle, Handle, int,
                                   Cublas::Choice* choice, int* count) {
  choice->workspace_bytes = kWorkspaceBytes;
  *count = described(first).numbers[1] % 2 == 0 ? 1 : 0;
  return 0;
}

int cublasLtMatmul(Handle, Handle product, const void*, const void* a, Handle a_layout, const void* b, Handle b_layout,
                   const void*, const void*, Handle, void* d, Handle d_layout, const Cublas::Algorithm*,
                   void* workspace, size_t, Handle stream) {
  std::map<int, int64_t>& attributes = described(product).attributes;
  return queue(
      stream, workspace,
      [left = Matrix(a, a_layout, attributes[Cublas::kTransposeFirst] != 0),
       right = Matrix(b, b_layout, attributes[Cublas::kTransposeSecond] != 0), result = Matrix(d, d_layout, false),
       epilogue = attributes[Cublas::kEpilogue], is_tf32 = described(product).numbers[0] == Cublas::kTf32Products,
       bias = std::bit_cast<const void*>(attributes[Cublas::kBiasAddress])](Gpu& gpu) {
        multiply(gpu, left, right, result, epilogue, bias, is_tf32);
      });
}

int cudnnCreate(Handle* handle) { return create(handle, {0}); }
int cudnnDestroy(Handle handle) { return destroy(handle); }
int cudnnSetStream(Handle handle, Handle stream) { return describe(handle, {std::bit_cast<int64_t>(stream)}); }
int cudnnCreateTensorDescriptor(Handle* handle) { return create(handle); }
int cudnnDestroyTensorDescriptor(Handle handle) { return destroy(handle); }
int cudnnCreateFilterDescriptor(Handle* handle) { return create(handle); }
int cudnnDestroyFilterDescriptor(Handle handle) { return destroy(handle); }
int cudnnCreateConvolutionDescriptor(Handle* handle) { return create(handle); }
int cudnnDestroyConvolutionDescriptor(Handle handle) { return destroy(handle); }
int cudnnSetConvolutionMathType(Handle window, int arithmetic) {
  return set(window, 0, &arithmetic, sizeof arithmetic);
}

int cudnnSetTensor4dDescriptor(Handle handle, int format, int type, int n, int c, int h, int w) {
  return format == Cudnn::kChannelsLast ? describe(handle, {type, n, c, h, w}) : 1;
}

int cudnnSetFilter4dDescriptor(Handle handle, int type, int format, int k, int c, int h, int w) {
  return cudnnSetTensor4dDescriptor(handle, format, type, k, c, h, w);
}

int cudnnSetConvolution2dDescriptor(Handle handle, int pad_h, int pad_w, int stride_h, int stride_w, int dilation_h,
                                    int dilation_w, int mode, int) {
  return mode == Cudnn::kCrossCorrelation ? describe(handle, {pad_h, pad_w, stride_h, stride_w, dilation_h, dilation_w})
                                          : 1;
}

/// It refuses dilations, likewise.
int cudnnGetConvolutionForwardWorkspaceSize(Handle, Handle, Handle, Handle window, Handle, int, size_t* bytes) {
  *bytes = kWorkspaceBytes;
  return described(window).numbers[4] * described(window).numbers[5] == 1 ? 0 : kNotSupported;
}

int cudnnConvolutionForward(Handle handle, const void*, Handle x_shape, const void* x, Handle w_shape, const void* w,
                            Handle window, int, void* workspace, size_t, const void*, Handle y_shape, void* y) {
  return queue(std::bit_cast<Handle>(described(handle).numbers[0]), workspace,
               [image = Image(x, x_shape), filters = Image(w, w_shape), result = Image(y, y_shape),
                numbers = described(window).numbers,
                is_tf32 = described(window).attributes[0] != Cudnn::kWithoutTensorCores](Gpu& gpu) {
                 convolve(gpu, image, filters, result, numbers, is_tf32);
               });
}

int cudnnBackendCreateDescriptor(int /*kind*/, Handle* part) { return create(part); }
int cudnnBackendFinalize(Handle) { return 0; }
int cudnnBackendDestroyDescriptor(Handle part) { return destroy(part); }

int cudnnBackendSetAttribute(Handle part, int name, int type, int64_t count, const void* elements) {
  using enum Cudnn::Type;
  const auto kind = static_cast<Cudnn::Type>(type);
  const size_t bytes = kind == Flag ? sizeof(bool) : kind == Element || kind == Mode ? sizeof(int) : sizeof(int64_t);
  std::vector<int64_t>& list = described(part).lists[name] = std::vector<int64_t>(count);
  for (int64_t index = 0; index < count; ++index)
    std::memcpy(&list[index], static_cast<const std::byte*>(elements) + index * bytes, bytes);
  return 0;
}

/// A chooser's one choice is a copy of itself.
int cudnnBackendGetAttribute(Handle part, int name, int, int64_t, int64_t* count, void* elements) {
  *count = 1;
  if (name == Cudnn::kChoices.name) described(*static_cast<Handle*>(elements)) = described(part);
  if (name == Cudnn::kPlanWorkspaceBytes.name) *static_cast<int64_t*>(elements) = kWorkspaceBytes;
  return 0;
}

int cudnnBackendExecute(Handle handle, Handle plan, Handle arguments) {
  Handle operation = part_of(part_of(part_of(plan, Cudnn::kPlanChoice), Cudnn::kChooserGraph), Cudnn::kGraphOperations);
  std::vector<Heads> all;
  all.reserve(Cudnn::kAttentionTensors.size());
  for (const Cudnn::Attribute tensor : Cudnn::kAttentionTensors)
    all.emplace_back(part_of(operation, tensor), arguments);
  return queue(std::bit_cast<Handle>(described(handle).numbers[0]), part_of(arguments, Cudnn::kWorkspace),
               [all, scale = *static_cast<const float*>(all[4].start)](Gpu& gpu) {
                 attend(gpu, all[0], all[1], all[2], all[3], scale);
               });
}

}  // extern "C"
}  // namespace fusewright::cuda
