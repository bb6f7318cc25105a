// Stand-ins for cuBLASLt and cuDNN, which compute what NVIDIA's headers say in plain loops.

#include <cstring>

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
};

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

void multiply(Gpu& gpu, const Matrix& a, const Matrix& b, const Matrix& d, int64_t epilogue, const void* bias_start) {
  if (a.code != b.code || a.columns != b.rows || a.rows != d.rows || b.columns != d.columns)
    fail("the matrices differ");
  const Elements left(gpu, a.start, a.code), right(gpu, b.start, b.code), result(gpu, d.start, d.code),
      bias(gpu, bias_start, d.code);
  for (int64_t index = 0; index < d.batches * d.rows * d.columns; ++index) {
    const int64_t row = index % d.rows, column = index / d.rows % d.columns, batch = index / d.rows / d.columns;
    double sum = (epilogue & Cublas::kBias) != 0 ? bias[row] : 0;
    for (int64_t k = 0; k < a.columns; ++k) sum += left[a.offset(batch, row, k)] * right[b.offset(batch, k, column)];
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
void convolve(Gpu& gpu, const Image& x, const Image& w, const Image& y, std::span<const int64_t> window) {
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
        sum += image[x.offset(pixel / y.width / y.height, row, column) + channel] *
               filters[w.offset(index % y.channels, 0, tap) + channel];
      }
    }
    result.store(index, sum);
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
int cublasLtMatmulDescCreate(Handle* handle, int /*arithmetic*/, int /*scale*/) { return create(handle); }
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

int cublasLtMatmulAlgoGetHeuristic(Handle, Handle, Handle, Handle, Handle, Handle, Handle, int, Cublas::Choice* choice,
                                   int* count) {
  choice->workspace_bytes = kWorkspaceBytes;
  *count = 1;
  return 0;
}

int cublasLtMatmul(Handle, Handle product, const void*, const void* a, Handle a_layout, const void* b, Handle b_layout,
                   const void*, const void*, Handle, void* d, Handle d_layout, const Cublas::Algorithm*,
                   void* workspace, size_t, Handle stream) {
  std::map<int, int64_t>& attributes = described(product).attributes;
  return queue(stream, workspace,
               [left = Matrix(a, a_layout, attributes[Cublas::kTransposeFirst] != 0),
                right = Matrix(b, b_layout, attributes[Cublas::kTransposeSecond] != 0),
                result = Matrix(d, d_layout, false), epilogue = attributes[Cublas::kEpilogue],
                bias = std::bit_cast<const void*>(attributes[Cublas::kBiasAddress])](Gpu& gpu) {
                 multiply(gpu, left, right, result, epilogue, bias);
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
int cudnnSetConvolutionMathType(Handle, int) { return 0; }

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

int cudnnGetConvolutionForwardWorkspaceSize(Handle, Handle, Handle, Handle, Handle, int, size_t* bytes) {
  *bytes = kWorkspaceBytes;
  return 0;
}

int cudnnConvolutionForward(Handle handle, const void*, Handle x_shape, const void* x, Handle w_shape, const void* w,
                            Handle window, int, void* workspace, size_t, const void*, Handle y_shape, void* y) {
  return queue(std::bit_cast<Handle>(described(handle).numbers[0]), workspace,
               [image = Image(x, x_shape), filters = Image(w, w_shape), result = Image(y, y_shape),
                numbers = described(window).numbers](Gpu& gpu) { convolve(gpu, image, filters, result, numbers); });
}

}  // extern "C"
}  // namespace fusewright::cuda
