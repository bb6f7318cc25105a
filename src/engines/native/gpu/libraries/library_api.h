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
    int status;
    std::array<int, 5> rest;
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
    void*, size_t, const void*, Handle, void*)                                                                      \
  F(create_part, cudnnBackendCreateDescriptor, int, Handle*)                                                        \
  F(set_part, cudnnBackendSetAttribute, Handle, int, int, int64_t, const void*)                                     \
  F(get_part, cudnnBackendGetAttribute, Handle, int, int, int64_t, int64_t*, void*)                                 \
  F(finish_part, cudnnBackendFinalize, Handle)                                                                      \
  F(destroy_part, cudnnBackendDestroyDescriptor, Handle)                                                            \
  F(execute, cudnnBackendExecute, Handle, Handle, Handle)

struct Cudnn {
  static constexpr int kFloat32 = 0;
  static constexpr int kFloat16 = 2;
  static constexpr int kBFloat16 = 9;
  static constexpr int kChannelsLast = 1;
  static constexpr int kCrossCorrelation = 1;
  static constexpr int kUsualArithmetic = 0;  ///< TF32, for float32.
  static constexpr int kTensorCores = 1;
  static constexpr int kWithoutTensorCores = 3;
  static constexpr int kImplicitProduct = 1;

  // Its graph API has descriptors of these kinds,
  enum class Part : uint8_t {
    Choice = 3,
    Chooser = 4,
    Plan = 5,
    Graph = 15,
    Arguments = 16,
    Tensor = 17,
    Attention = 41
  };
  // whose attributes have these types.
  enum class Type : uint8_t { Session = 0, Element = 1, Flag = 2, Integer = 3, Address = 6, Mode = 8, Part = 15 };
  struct Attribute {
    int name;
    Type type;
  };
  static constexpr Attribute kChooserMode{200, Type::Mode};
  static constexpr Attribute kChooserGraph{201, Type::Part};
  static constexpr Attribute kChoices{202, Type::Part};
  static constexpr Attribute kPlanSession{400, Type::Session};
  static constexpr Attribute kPlanChoice{401, Type::Part};
  static constexpr Attribute kPlanWorkspaceBytes{402, Type::Integer};
  static constexpr Attribute kGraphSession{800, Type::Session};
  static constexpr Attribute kGraphOperations{801, Type::Part};
  static constexpr Attribute kAlignment{900, Type::Integer};
  static constexpr Attribute kElement{901, Type::Element};
  static constexpr Attribute kSizes{902, Type::Integer};
  static constexpr Attribute kStrides{903, Type::Integer};
  static constexpr Attribute kNumber{906, Type::Integer};
  static constexpr Attribute kIsOnHost{908, Type::Flag};
  static constexpr Attribute kNumbers{1000, Type::Integer};
  static constexpr Attribute kAddresses{1001, Type::Address};
  static constexpr Attribute kWorkspace{1003, Type::Address};
  /// The queries, keys, values, results and scale. cuDNN has them from 9.13 on.
  static constexpr std::array<Attribute, 5> kAttentionTensors{
      {{2800, Type::Part}, {2801, Type::Part}, {2802, Type::Part}, {2803, Type::Part}, {2805, Type::Part}}};
  static constexpr int kQuickChoice = 3;

  FUSEWRIGHT_CUDNN_FUNCTIONS(FUSEWRIGHT_MEMBER)
};

#undef FUSEWRIGHT_MEMBER

/// These look in NVIDIA's Python packages, and then where the system does. Null if the library is not there.
const Cublas* cublas();
const Cudnn* cudnn();

}  // namespace fusewright::cuda
