#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

namespace fusewright {

/// What one launch of a plan does and took.
struct KernelProfile {
  std::string description;         ///< Such as "matmul 128x768x3072 + add, erf".
  std::vector<std::string> nodes;  ///< Labels of the graph nodes computed in it.
  double operations = 0;           ///< Floating-point operations in its contractions, as really executed.
  double weight_bytes = 0;         ///< Constants that it reads.
  double activation_bytes = 0;     ///< Other tensors that it reads or writes, outside its own scratch.
  double seconds = 0;
  /// How `seconds` divides among the layers in it: their contractions, with conversions and epilogues. By node label.
  std::map<std::string, double> layer_seconds;
};

/// An executable with its sizes settled. Immutable: any number of threads may run it at once.
class Plan {
 public:
  virtual ~Plan() = default;
  /// Buffers are dense, row-major and distinct, in the order of the program's inputs and outputs.
  virtual void run(std::span<const void* const> inputs, std::span<void* const> outputs) const = 0;
  /// Runs once like `run`, timing each kernel.
  virtual std::vector<KernelProfile> profile(std::span<const void* const> inputs,
                                             std::span<void* const> outputs) const = 0;
  /// What it is made of, such as its code, as the contents of files by name.
  virtual std::map<std::string, std::string> files() const { return {}; }
};

}  // namespace fusewright
