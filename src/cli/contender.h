#pragma once

#include <memory>
#include <string>
#include <vector>

#include "cli/workload.h"

namespace fusewright::cli {

/// A runtime, in one setting, that `bench` times. Every member throws `Error` if the runtime fails.
class Contender {
 public:
  struct Start {
    std::string version;
    double seconds;  ///< To load, compile and make the first call.
  };

  virtual ~Contender() = default;
  virtual Start start(const Feed& feed) = 0;
  /// Makes one call to warm the caches, and then times calls, at least one, for this long.
  virtual std::vector<double> burst(double seconds) = 0;
  /// The highest resident memory of its process so far.
  virtual int64_t peak_memory_bytes() const = 0;
  virtual std::vector<Tensor> outputs() = 0;
};

/// Fusewright in this process. Here and in a worker it uses only a cache that the options name, since peers have none.
std::unique_ptr<Contender> make_local_contender(const Workload& workload);

/// What a Python worker is to run.
struct WorkerSetting {
  std::string runtime;  ///< "fusewright", "onnxruntime", "openvino" or "xla".
  bool force_f32 = true;
  bool static_shapes = false;
  std::string instruction_set;  ///< The limit that OpenVINO is held to; empty for none.
};
/// A runtime in a Python process of its own, which is stopped whenever it is idle.
std::unique_ptr<Contender> make_worker_contender(const Workload& workload, WorkerSetting setting);

}  // namespace fusewright::cli
