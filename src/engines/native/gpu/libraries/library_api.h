#pragma once

#include <array>

#include "device/cuda_driver.h"

/// What we use of cuBLASLt 12 and 13 and of cuDNN 9. A test compares these declarations with NVIDIA's.
namespace fusewright::cuda {

/// Throws `Error`.
[[noreturn]] void report_library_failure(const char* function, int status);

#define FUSEWRIGHT_MEMBER(name, symbol, ...) CheckedFunction<report_library_failure, __VA_ARGS__> name{#symbol};

#define FUSEWRIGHT_CUBLAS_FUNCTIONS(F)                                                                            \
  F(create, cublasLtCreate, Handle*)                                                                              \
  F(destroy, cublasLtDestroy, Handle)                                                                             \
  F(create_product, cublasLtMatmulDescCreate, Handle*, int, int)                                                  \
  F(set_product, cublasLtMatmulDescSetAttribute, Handle, int, const void*, size_t)                                \
  F(destroy_product, cublasLtMatmulDescDestroy, Handle)                                                           \
  F(create_layout, cublasLtMatrixLayoutCreate, Handle*, int, uint64_t, uint64_t, int64_t)                         \
  F(set_layout, cublasLtMatrixLayoutSetAttribute, Handle, int, const void*, size_t)                               \
  F(destroy_layout, cublasLtMatrixLayoutDestroy, Handle)                                                          \
  F(create_preference, cublasLtMatmulPreferenceCreate, Handle*)                                                   \
  F(set_preference, cublasLtMatmulPreferenceSetAttribute, Handle, int, const void*, size_t)                       \
  F(destroy_preference, cublasLtMatmulPreferenceDestroy, Handle)                                                  \
  F(choose, cublasLtMatmulAlgoGetHeuristic, Handle, Handle, Handle, Handle, Handle, Handle, Handle, int,          \
    Cublas::Choice*, int*)                                                                                        \
  F(multiply, cublasLtMatmul, Handle, Handle, const void*, const void*, Handle, const void*, Handle, const void*, \
    const void*, Handle, void*, Handle, const Cublas::Algorithm*, void*, size_t, Handle)

struct Cublas {
  // Types of elements,
  static constexpr int kFloat32 = 0;
  static constexpr int kFloat16 = 2;
  static constexpr int kBFloat16 = 14;
  // and of arithmetic.
  static constexpr int kFloat32Sums = 68;
  static constexpr int kTf32Products = 77;
  // Attributes of a product,
  static constexpr int kTransposeFirst = 3;
  static constexpr int kTransposeSecond = 4;
  static constexpr int kEpilogue = 7;
  static constexpr int kBiasAddress = 8;
  // of a layout,
  static constexpr int kBatchCount = 5;
  static constexpr int kBatchStride = 6;
  // and of a preference. The alignments of the other three matrices follow the first's.
  static constexpr int kMostWorkspace = 1;
  static constexpr int kReductions = 3;
  static constexpr int kFirstAlignment = 5;
  // Values of those.
  static constexpr uint32_t kNoEpilogue = 1;
  static constexpr uint32_t kRelu = 2;
  static constexpr uint32_t kBias = 4;
  static constexpr uint32_t kReduceInFloat32 = 2;

  struct Algorithm {
    std::array<uint64_t, 8> opaque;
  };
  struct Choice {
    Algorithm algorithm;
    size_t workspace_bytes;
    std::array<int, 6> rest;
  };

  FUSEWRIGHT_CUBLAS_FUNCTIONS(FUSEWRIGHT_MEMBER)
};

#define FUSEWRIGHT_CUDNN_FUNCTIONS(F)                                                                               \
  F(create, cudnnCreate, Handle*)                                                                                   \
  F(destroy, cudnnDestroy, Handle)                                                                                  \
  F(set_stream, cudnnSetStream, Handle, Handle)                                                                     \
  F(create_tensor, cudnnCreateTensorDescriptor, Handle*)                                                            \
  F(set_tensor, cudnnSetTensor4dDescriptor, Handle, int, int, int, int, int, int)                                   \
  F(destroy_tensor, cudnnDestroyTensorDescriptor, Handle)                                                           \
  F(create_filter, cudnnCreateFilterDescriptor, Handle*)                                                            \
  F(set_filter, cudnnSetFilter4dDescriptor, Handle, int, int, int, int, int, int)                                   \
  F(destroy_filter, cudnnDestroyFilterDescriptor, Handle)                                                           \
  F(create_window, cudnnCreateConvolutionDescriptor, Handle*)                                                       \
  F(set_window, cudnnSetConvolution2dDescriptor, Handle, int, int, int, int, int, int, int, int)                    \
  F(set_arithmetic, cudnnSetConvolutionMathType, Handle, int)                                                       \
  F(destroy_window, cudnnDestroyConvolutionDescriptor, Handle)                                                      \
  F(workspace_bytes, cudnnGetConvolutionForwardWorkspaceSize, Handle, Handle, Handle, Handle, Handle, int, size_t*) \
  F(convolve, cudnnConvolutionForward, Handle, const void*, Handle, const void*, Handle, const void*, Handle, int,  \
    void*, size_t, const void*, Handle, void*)

struct Cudnn {
  static constexpr int kFloat32 = 0;
  static constexpr int kFloat16 = 2;
  static constexpr int kBFloat16 = 9;
  static constexpr int kChannelsLast = 1;
  static constexpr int kCrossCorrelation = 1;
  static constexpr int kUsualArithmetic = 0;  ///< TF32, for float32.
  static constexpr int kTensorCores = 1;
  static constexpr int kImplicitProduct = 1;

  FUSEWRIGHT_CUDNN_FUNCTIONS(FUSEWRIGHT_MEMBER)
};

#undef FUSEWRIGHT_MEMBER

/// These look in NVIDIA's Python packages, and then where the system does. Null if the library is not there.
const Cublas* cublas();
const Cudnn* cudnn();

}  // namespace fusewright::cuda
