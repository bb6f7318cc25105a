#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "fusewright/tensor.h"

namespace fusewright {

namespace runtime {
struct BoundDerivation;
}  // namespace runtime

/// One kernel of a launch. Nodes are given by their labels.
struct KernelContents {
  std::string description;
  std::vector<std::string> nodes;       ///< All that it computes, in order.
  std::vector<std::string> stored;      ///< Those of which it leaves a result for other launches, or for the caller.
  std::vector<std::string> stitched;    ///< Reductions whose results a later pass over the same elements uses.
  std::vector<std::string> recomputed;  ///< Those that it computes again, so that their own kernel need not store them.
  /// The kernels of one branch are a chain. Branches are independent, and share only the launch.
  int branch = 0;
  int64_t tasks = 1;        ///< Of its branch.
  std::vector<int> stages;  ///< What it was made of, as indices into the derivation's stages.
};

/// What one launch of a plan does and took.
struct KernelProfile {
  std::string description;         ///< Such as "matmul 128x768x3072 + add, erf".
  std::vector<std::string> nodes;  ///< Labels of the graph nodes computed in it.
  double operations = 0;           ///< Floating-point operations in its contractions, as really executed.
  double weight_bytes = 0;         ///< Constants that it reads.
  double activation_bytes = 0;     ///< Other tensors that it reads or writes, outside its own scratch.
  double seconds = 0;
  std::vector<double> task_seconds;  ///< Of each part that a thread can take. Empty if the engine does not tell.
  /// How `seconds` divides among the layers in it: their contractions, with conversions and epilogues. By node label.
  std::map<std::string, double> layer_seconds;
  std::vector<KernelContents> kernels;  ///< Empty if the engine does not tell.
  /// The primitives behind its kernels. Null unless `LayerPrecisions::keeps_derivation`.
  std::shared_ptr<const runtime::BoundDerivation> derivation;
};

/// A copy of a value, on the CPU, under the user's name for it.
struct NamedTensor {
  std::string_view name;
  Tensor tensor;
};
/// Takes what a kernel has just made. The kernel's description is empty for a whole cluster.
using Watcher = std::function<void(const std::string& kernel, std::span<const NamedTensor> values)>;

/// An executable with its sizes settled. Immutable: any number of threads may run it at once.
class Plan {
 public:
  virtual ~Plan() = default;
  /// Buffers are dense, row-major and distinct, in the order of the program's inputs and outputs.
  virtual void run(std::span<const void* const> inputs, std::span<void* const> outputs) const = 0;
  /// Whether `output` may be given the very memory of an input, which no other input shares: the results are the same,
  /// and a run that fails has not touched it. Without an `input`, the memory is of one that the program does not take.
  virtual bool can_overwrite(std::optional<size_t> /*input*/, size_t /*output*/) const { return false; }
  /// Runs once like `run`, timing each kernel.
  virtual std::vector<KernelProfile> profile(std::span<const void* const> inputs,
                                             std::span<void* const> outputs) const = 0;
  /// Runs once like `run`, and shows the values that pass between its kernels, if it can see them.
  virtual void watch(std::span<const void* const> inputs, std::span<void* const> outputs,
                     const Watcher& /*watcher*/) const {
    run(inputs, outputs);
  }
  /// What `profile` gives, without a run and so without times. Empty if it cannot say.
  virtual std::vector<KernelProfile> launches() const { return {}; }
  /// What it is made of, such as its code, as the contents of files by name.
  virtual std::map<std::string, std::string> files() const { return {}; }
};

}  // namespace fusewright
