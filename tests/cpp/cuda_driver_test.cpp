#include "device/cuda_driver.h"

#include <gtest/gtest.h>

#if __has_include(<cuda.h>)
#include <cuda.h>

#include <string>
#include <type_traits>
#include <vector>

namespace fusewright::cuda {
namespace {

/// How a type is passed. An opaque type is as good as `void`, and an enumeration as its integer.
template <class Type>
std::string passing() {
  using Bare = std::remove_cv_t<Type>;
  if constexpr (std::is_pointer_v<Bare>) {
    return passing<std::remove_pointer_t<Bare>>() + "*";
  } else if constexpr (std::is_same_v<Bare, CUgraphEdgeData> || !requires { sizeof(Bare); }) {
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

TEST(CudaDriver, FunctionsAgreeWithNvidiasHeader) {
#define FUSEWRIGHT_COMPARE(name, symbol, ...) \
  EXPECT_EQ(signature(Driver().name.unchecked), signature(static_cast<decltype(&symbol)>(nullptr))) << #symbol;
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
  EXPECT_EQ(kSharedMemoryCarveout, CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT);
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

}  // namespace
}  // namespace fusewright::cuda

#else

TEST(CudaDriver, AgreesWithNvidiasHeader) { GTEST_SKIP() << "cuda.h is not installed"; }

#endif
