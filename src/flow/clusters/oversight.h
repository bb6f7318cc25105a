#pragma once

#include "flow/clusters/onnx_executable.h"

namespace fusewright::flow {

/// What the CPU does for a cluster that another engine runs.
struct Oversight {
  /// Such as "engine 'x', from Conv 'a' to Relu 'b'".
  std::string subject;
  /// The cluster on the reference engine, and its buffers. The other engine may take more inputs after these.
  std::unique_ptr<Executable> reference;
  Border border;
  /// Whether the model itself rounds more coarsely than float32.
  bool has_short_floats;
  /// Whether the first run throws `Error` if it differs from the reference's.
  bool checks_first_result;
  /// Whether the reference takes a call that the engine declines.
  bool takes_declined_calls;
};

bool has_short_floats(const prim::Program& program);

std::unique_ptr<Executable> oversee(std::unique_ptr<Executable> executable, Oversight oversight);

}  // namespace fusewright::flow
