#pragma once

#include "flow/clusters/onnx_executable.h"
#include "flow/clusters/screen.h"

namespace fusewright::flow {

/// What the CPU does for a cluster that another engine runs.
struct Oversight {
  std::string engine;
  std::vector<std::string> nodes;  ///< Their labels.
  /// The cluster's buffers. The engine may take more inputs after these.
  Border border;
  Screen screen;
  /// Runs the calls that the screen finds fault with.
  std::unique_ptr<Executable> stand_in;
  /// Whether that also takes a call that the engine declines.
  bool takes_declined_calls;
  /// If it is set, the first run throws `Error` if it differs from this one's.
  std::unique_ptr<Executable> reference;
  /// Whether the model itself rounds more coarsely than float32.
  bool has_short_floats;

  /// Such as "engine 'x', from Conv 'a'".
  std::string subject() const;
};

bool has_short_floats(const prim::Program& program);

std::unique_ptr<Executable> oversee(std::unique_ptr<Executable> executable, Oversight oversight);

}  // namespace fusewright::flow
