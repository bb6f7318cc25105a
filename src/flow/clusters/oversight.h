#pragma once

#include "flow/clusters/onnx_executable.h"

namespace fusewright::flow {

/// What the CPU does for a cluster that another engine runs.
struct Oversight {
  /// Such as "engine 'x', from Conv 'a' to Relu 'b'".
  std::string subject;
  /// The cluster, for the interpreter, and its buffers. The engine may take more inputs after these.
  prim::Program program;
  Border border;
  int threads;
  /// Whether the first run throws `Error` if it differs from the interpreter's.
  bool checks_first_result;
  /// Whether the interpreter takes a call that the engine declines.
  bool takes_declined_calls;
};

std::unique_ptr<Executable> oversee(std::unique_ptr<Executable> executable, Oversight oversight);

}  // namespace fusewright::flow
