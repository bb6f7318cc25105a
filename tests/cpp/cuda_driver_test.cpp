#include "device/cuda_driver.h"

#include <gtest/gtest.h>

#include "engines/native/gpu/libraries/library_api.h"

#if __has_include(<cuda.h>) && __has_include(<cublasLt.h>) && __has_include(<cudnn.h>)
#include <cublasLt.h>
#include <cuda.h>
#include <cudnn.h>

#include <string>
#include <type_traits>
#include <vector>

namespace fusewright::cuda {
namespace {

template <class Type, class... Others>
constexpr bool kIsOneOf = (std::is_same_v<Type, Others> || ...);

/// How a type is passed. An opaque type is as good as `void`, and an enumeration as its integer.
template <class Type>
std::string passing() {
  using Bare = std::remove_cv_t<Type>;
  if constexpr (std::is_pointer_v<Bare>) {
    return passing<std::remove_pointer_t<Bare>>() + "*";
  } else if constexpr (kIsOneOf<Bare, CUgraphEdgeData, cublasLtMatmulDescOpaque_t, cublasLtMatrixLayoutOpaque_t,
                                cublasLtMatmulPreferenceOpaque_t> ||
                       !requires { sizeof(Bare); }) {
    return "void";
  } else {
    return (std::is_floating_point_v<Bare> ? "float"
            : std::is_class_v<Bare>        ? "struct"
                                           : "int") +
           std::to_string(8 * sizeof(Bare));
  }
}

template <class Result, class... Parameters>
std::vector<std::string> signature(Result (* /*function*/)(Parameters...)) {
  return {passing<Result>(), passing<Parameters>()...};
}

#define FUSEWRIGHT_COMPARE(name, symbol, ...) \
  EXPECT_EQ(signature(ours.name.unchecked), signature(static_cast<decltype(&symbol)>(nullptr))) << #symbol;

TEST(CudaDriver, FunctionsAgreeWithNvidiasHeader) {
  const Driver ours;
  FUSEWRIGHT_CUDA_FUNCTIONS(FUSEWRIGHT_COMPARE)
}

TEST(CudaDriver, SymbolsAreTheVersionsThatTheHeaderDeclares) {
  // The header renames an outdated symbol. The later version of this one came after CUDA 12.3.
#undef cuEventElapsedTime
#define FUSEWRIGHT_QUOTE(symbol) #symbol
#define FUSEWRIGHT_COMPARE_NAME(name, symbol, ...) EXPECT_STREQ(#symbol, FUSEWRIGHT_QUOTE(symbol));
  FUSEWRIGHT_CUDA_FUNCTIONS(FUSEWRIGHT_COMPARE_NAME)
}

TEST(CudaDriver, ConstantsAgreeWithNvidiasHeader) {
  EXPECT_EQ(kOutOfMemory, CUDA_ERROR_OUT_OF_MEMORY);
  EXPECT_EQ(kMultiprocessorCount, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
  EXPECT_EQ(kMemoryType, CU_POINTER_ATTRIBUTE_MEMORY_TYPE);
  EXPECT_EQ(kCapabilityMajor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR);
  EXPECT_EQ(kCapabilityMinor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
  EXPECT_EQ(kMostDynamicSharedBytes, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES);
  EXPECT_EQ(kProgrammaticSerialization, CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION);
  EXPECT_EQ(kErrorLogBuffer, CU_JIT_ERROR_LOG_BUFFER);
  EXPECT_EQ(kErrorLogBytes, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES);
  EXPECT_EQ(kPtxInput, CU_JIT_INPUT_PTX);
  EXPECT_EQ(kNonBlockingStream, CU_STREAM_NON_BLOCKING);
  EXPECT_EQ(kEventWithoutTiming, CU_EVENT_DISABLE_TIMING);
  EXPECT_EQ(kHostMemoryMapped, CU_MEMHOSTALLOC_DEVICEMAP);
  EXPECT_EQ(kRelaxedCapture, CU_STREAM_CAPTURE_MODE_RELAXED);
}

TEST(CudaDriver, StructuresAgreeWithNvidiasHeader) {
  EXPECT_EQ(sizeof(LaunchAttribute), sizeof(CUlaunchAttribute));
  EXPECT_EQ(offsetof(LaunchAttribute, value), offsetof(CUlaunchAttribute, value));

  EXPECT_EQ(offsetof(LaunchConfig, shape.block), offsetof(CUlaunchConfig, blockDimX));
  EXPECT_EQ(offsetof(LaunchConfig, shape.shared_bytes), offsetof(CUlaunchConfig, sharedMemBytes));
  EXPECT_EQ(offsetof(LaunchConfig, stream), offsetof(CUlaunchConfig, hStream));
  EXPECT_EQ(offsetof(LaunchConfig, attributes), offsetof(CUlaunchConfig, attrs));
  EXPECT_EQ(offsetof(LaunchConfig, attribute_count), offsetof(CUlaunchConfig, numAttrs));

  EXPECT_EQ(offsetof(KernelNode, shape.grid), offsetof(CUDA_KERNEL_NODE_PARAMS, gridDimX));
  EXPECT_EQ(offsetof(KernelNode, shape.shared_bytes), offsetof(CUDA_KERNEL_NODE_PARAMS, sharedMemBytes));
  EXPECT_EQ(offsetof(KernelNode, parameters), offsetof(CUDA_KERNEL_NODE_PARAMS, kernelParams));
  EXPECT_EQ(offsetof(KernelNode, extra), offsetof(CUDA_KERNEL_NODE_PARAMS, extra));
  EXPECT_EQ(offsetof(KernelNode, kernel), offsetof(CUDA_KERNEL_NODE_PARAMS, kern));
  EXPECT_EQ(offsetof(KernelNode, context), offsetof(CUDA_KERNEL_NODE_PARAMS, ctx));
}

TEST(CudaLibraries, CublasAgreesWithNvidiasHeader) {
  const Cublas ours;
  FUSEWRIGHT_CUBLAS_FUNCTIONS(FUSEWRIGHT_COMPARE)
  EXPECT_EQ(offsetof(Cublas::Choice, workspace_bytes), offsetof(cublasLtMatmulHeuristicResult_t, workspaceSize));
  EXPECT_EQ(offsetof(Cublas::Choice, status), offsetof(cublasLtMatmulHeuristicResult_t, state));
  EXPECT_EQ(Cublas::kFloat32, CUDA_R_32F);
  EXPECT_EQ(Cublas::kFloat16, CUDA_R_16F);
  EXPECT_EQ(Cublas::kBFloat16, CUDA_R_16BF);
  EXPECT_EQ(Cublas::kFloat32Sums, CUBLAS_COMPUTE_32F);
  EXPECT_EQ(Cublas::kTf32Products, CUBLAS_COMPUTE_32F_FAST_TF32);
  EXPECT_EQ(Cublas::kTransposeFirst, CUBLASLT_MATMUL_DESC_TRANSA);
  EXPECT_EQ(Cublas::kTransposeSecond, CUBLASLT_MATMUL_DESC_TRANSB);
  EXPECT_EQ(Cublas::kEpilogue, CUBLASLT_MATMUL_DESC_EPILOGUE);
  EXPECT_EQ(Cublas::kBiasAddress, CUBLASLT_MATMUL_DESC_BIAS_POINTER);
  EXPECT_EQ(Cublas::kBatchCount, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT);
  EXPECT_EQ(Cublas::kBatchStride, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET);
  EXPECT_EQ(Cublas::kMostWorkspace, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES);
  EXPECT_EQ(Cublas::kReductions, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK);
  EXPECT_EQ(Cublas::kFirstAlignment, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES);
  EXPECT_EQ(Cublas::kFirstAlignment + 3, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES);
  EXPECT_EQ(Cublas::kNoEpilogue, CUBLASLT_EPILOGUE_DEFAULT);
  EXPECT_EQ(Cublas::kRelu, CUBLASLT_EPILOGUE_RELU);
  EXPECT_EQ(Cublas::kBias | Cublas::kRelu, CUBLASLT_EPILOGUE_RELU_BIAS);
  EXPECT_EQ(Cublas::kReduceInFloat32, CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE);
}

TEST(CudaLibraries, CudnnAgreesWithNvidiasHeader) {
  const Cudnn ours;
  FUSEWRIGHT_CUDNN_FUNCTIONS(FUSEWRIGHT_COMPARE)
  EXPECT_EQ(Cudnn::kFloat32, CUDNN_DATA_FLOAT);
  EXPECT_EQ(Cudnn::kFloat16, CUDNN_DATA_HALF);
  EXPECT_EQ(Cudnn::kBFloat16, CUDNN_DATA_BFLOAT16);
  EXPECT_EQ(Cudnn::kChannelsLast, CUDNN_TENSOR_NHWC);
  EXPECT_EQ(Cudnn::kCrossCorrelation, CUDNN_CROSS_CORRELATION);
  EXPECT_EQ(Cudnn::kUsualArithmetic, CUDNN_DEFAULT_MATH);
  EXPECT_EQ(Cudnn::kTensorCores, CUDNN_TENSOR_OP_MATH);
  EXPECT_EQ(Cudnn::kWithoutTensorCores, CUDNN_FMA_MATH);
  EXPECT_EQ(Cudnn::kImplicitProduct, CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM);
}

#if CUDNN_VERSION >= 91300
TEST(CudaLibraries, CudnnGraphsAgreeWithNvidiasHeader) {
  using Part = Cudnn::Part;
  for (const auto& [ours, theirs] : {std::pair{Part::Choice, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR},
                                     {Part::Chooser, CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR},
                                     {Part::Plan, CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR},
                                     {Part::Graph, CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR},
                                     {Part::Arguments, CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR},
                                     {Part::Tensor, CUDNN_BACKEND_TENSOR_DESCRIPTOR},
                                     {Part::Attention, CUDNN_BACKEND_OPERATION_SDPA_FWD_DESCRIPTOR}}) {
    EXPECT_EQ(static_cast<int>(ours), theirs);
  }
  constexpr auto kPart = CUDNN_TYPE_BACKEND_DESCRIPTOR;
  for (const auto& [ours, name, type] :
       {std::tuple{Cudnn::kChooserMode, CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE},
        {Cudnn::kChooserGraph, CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, kPart},
        {Cudnn::kChoices, CUDNN_ATTR_ENGINEHEUR_RESULTS, kPart},
        {Cudnn::kPlanSession, CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE},
        {Cudnn::kPlanChoice, CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, kPart},
        {Cudnn::kPlanWorkspaceBytes, CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, CUDNN_TYPE_INT64},
        {Cudnn::kGraphSession, CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE},
        {Cudnn::kGraphOperations, CUDNN_ATTR_OPERATIONGRAPH_OPS, kPart},
        {Cudnn::kAlignment, CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, CUDNN_TYPE_INT64},
        {Cudnn::kElement, CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE},
        {Cudnn::kSizes, CUDNN_ATTR_TENSOR_DIMENSIONS, CUDNN_TYPE_INT64},
        {Cudnn::kStrides, CUDNN_ATTR_TENSOR_STRIDES, CUDNN_TYPE_INT64},
        {Cudnn::kNumber, CUDNN_ATTR_TENSOR_UNIQUE_ID, CUDNN_TYPE_INT64},
        {Cudnn::kIsOnHost, CUDNN_ATTR_TENSOR_IS_BY_VALUE, CUDNN_TYPE_BOOLEAN},
        {Cudnn::kNumbers, CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, CUDNN_TYPE_INT64},
        {Cudnn::kAddresses, CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR},
        {Cudnn::kWorkspace, CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR},
        {Cudnn::kAttentionTensors[0], CUDNN_ATTR_OPERATION_SDPA_FWD_QDESC, kPart},
        {Cudnn::kAttentionTensors[1], CUDNN_ATTR_OPERATION_SDPA_FWD_KDESC, kPart},
        {Cudnn::kAttentionTensors[2], CUDNN_ATTR_OPERATION_SDPA_FWD_VDESC, kPart},
        {Cudnn::kAttentionTensors[3], CUDNN_ATTR_OPERATION_SDPA_FWD_ODESC, kPart},
        {Cudnn::kAttentionTensors[4], CUDNN_ATTR_OPERATION_SDPA_FWD_SCALEDESC, kPart}}) {
    EXPECT_EQ(ours.name, name);
    EXPECT_EQ(static_cast<int>(ours.type), type) << name;
  }
  EXPECT_EQ(Cudnn::kQuickChoice, CUDNN_HEUR_MODE_A);
}
#endif

}  // namespace
}  // namespace fusewright::cuda

#else

TEST(CudaDriver, AgreesWithNvidiasHeader) { GTEST_SKIP() << "cuda.h, cublasLt.h and cudnn.h are not all installed"; }

#endif
