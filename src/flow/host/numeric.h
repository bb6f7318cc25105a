#pragma once

#include "flow/host/host_op.h"
#include "primitives/array.h"

/// What the host's ops that do arithmetic share.
namespace fusewright::flow {

/// The tensor itself if it has that type.
inline Tensor converted(const Tensor& tensor, DType type) {
  if (tensor.type() == type) return tensor;
  if (tensor.elements() == 0) return {type, tensor.shape()};
  Team alone(1);
  return prim::Array(tensor).dense(type, tensor.shape(), alone);
}

/// Calls `body.operator()<Real>(type)` with the type, float or double, that an op on this tensor computes in.
template <class Body>
void with_real_type(const Tensor& tensor, const Body& body) {
  if (!is_float(tensor.type())) fail("expected floats, not {}", describe(tensor));
  if (tensor.type() == DType::Float64) return body.template operator()<double>(DType::Float64);
  body.template operator()<float>(DType::Float32);
}

/// Calls `body(task)` for each task, on several threads if about that many operations in all are worth waking them.
template <class Body>
void share_work(const HostCall& call, int64_t tasks, int64_t operations, const Body& body) {
  constexpr int64_t kWorthSharing = int64_t{1} << 15;
  Team(tasks > 1 && operations >= kWorthSharing ? call.threads() : 1)
      .parallel_for(tasks, [&](int64_t task, int /*member*/) { body(task); });
}

}  // namespace fusewright::flow
