#pragma once

#include <array>
#include <span>

#include "ops/call.h"

namespace fusewright::ops {

/// What an op gives, in the order of its outputs. One that the node does not want may be empty or left off.
struct Outputs {
  Outputs(Value only) : values{only} {}                        // NOLINT(google-explicit-constructor)
  Outputs(std::vector<Value> all) : values(std::move(all)) {}  // NOLINT(google-explicit-constructor)
  Outputs(std::initializer_list<Value> all) : values(all) {}

  std::vector<Value> values;
};

/// The whole definition of an op.
struct Op {
  std::string_view name;
  Outputs (*lower)(Call&);
  /// Set where older versions differ in a way that their attributes do not show.
  int first_opset = 1;
  std::string_view domain;  ///< Empty for ONNX's default domain.
};

/// An op of ONNX Runtime's own domain, which has one version.
constexpr Op microsoft(std::string_view name, Outputs (*lower)(Call&)) { return {name, lower, 1, "com.microsoft"}; }

/// An op of our own domain, for what ONNX has no form for.
constexpr Op own(std::string_view name, Outputs (*lower)(Call&)) { return {name, lower, 1, kOwnDomain}; }

/// The newest opset that the definitions were checked against.
constexpr int kLastOpset = 29;

std::vector<const Op*> all_ops();
/// Null if there is none.
const Op* find_op(std::string_view domain, std::string_view name);

// The families, each in the file of its name.
std::span<const Op> activation_ops();
std::span<const Op> attention_ops();
std::span<const Op> cast_ops();
std::span<const Op> control_ops();
std::span<const Op> convolution_ops();
std::span<const Op> creation_ops();
std::span<const Op> elementwise_ops();
std::span<const Op> group_query_attention_ops();
std::span<const Op> indexing_ops();
std::span<const Op> layout_ops();
std::span<const Op> loss_ops();
std::span<const Op> matrix_ops();
std::span<const Op> microsoft_attention_ops();
std::span<const Op> normalization_ops();
std::span<const Op> packing_ops();
std::span<const Op> pooling_ops();
std::span<const Op> microsoft_quantization_ops();
std::span<const Op> quantization_ops();
std::span<const Op> reduction_ops();
std::span<const Op> resize_ops();
std::span<const Op> sampling_ops();
std::span<const Op> signal_ops();
std::span<const Op> slicing_ops();
std::span<const Op> training_ops();

}  // namespace fusewright::ops
