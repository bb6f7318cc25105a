#pragma once

#include <cstdint>

namespace fusewright::onnx {

// Field numbers, by the message in onnx.proto that has them.
// clang-format off
struct ModelProto {
  enum : uint8_t { kIrVersion = 1, kProducer = 2, kDomain = 4, kVersion = 5, kDescription = 6, kGraph = 7,
                   kOpsetImport = 8, kMetadata = 14, kFunction = 25 };
};
struct OpsetProto { enum : uint8_t { kDomain = 1, kVersion = 2 }; };
struct GraphProto {
  enum : uint8_t { kNode = 1, kName = 2, kInitializer = 5, kDescription = 10, kInput = 11, kOutput = 12, kSparse = 15 };
};
struct ValueInfoProto { enum : uint8_t { kName = 1, kType = 2 }; };
struct TypeProto { enum : uint8_t { kTensor = 1, kSequence = 4, kOptional = 9 }; };
struct WrapperTypeProto { enum : uint8_t { kElementType = 1 }; };
struct TensorTypeProto { enum : uint8_t { kElementType = 1, kShape = 2 }; };
struct ShapeProto { enum : uint8_t { kDim = 1 }; };
struct DimProto { enum : uint8_t { kValue = 1, kParam = 2 }; };
struct NodeProto {
  enum : uint8_t { kInput = 1, kOutput = 2, kName = 3, kOp = 4, kAttribute = 5, kDomain = 7, kOverload = 8 };
};
struct AttributeProto {
  enum : uint8_t { kName = 1, kFloat = 2, kInt = 3, kString = 4, kTensor = 5, kGraph = 6, kFloats = 7, kInts = 8,
                   kStrings = 9, kTypeProto = 14, kType = 20, kReference = 21, kSparse = 22 };
};
struct FunctionProto {
  enum : uint8_t { kName = 1, kInput = 4, kOutput = 5, kNode = 7, kOpsetImport = 9, kDomain = 10, kDefault = 11,
                   kOverload = 13 };
};
// clang-format on
enum TensorField : uint8_t {
  kDims = 1,
  kDataType = 2,
  kFloatData = 4,
  kInt32Data = 5,
  kInt64Data = 7,
  kName = 8,
  kRawData = 9,
  kDoubleData = 10,
  kUInt64Data = 11,
  kExternalData = 13,
  kDataLocation = 14,
};

// NOLINTNEXTLINE(performance-enum-size): it must hold whatever number a file gives.
enum class AttributeType : int64_t {
  Float = 1,
  Int,
  String,
  Tensor,
  Graph,
  Floats,
  Ints,
  Strings,
  Sparse = 11,
  Type = 13
};

}  // namespace fusewright::onnx
