#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "graph/graph.h"
#include "primitives/program.h"
#include "primitives/trace.h"
#include "sizes/size_context.h"

namespace fusewright {

/// What one launch of a plan does and took.
struct KernelProfile {
  std::string description;         ///< Such as "matmul 128x768x3072 + add, erf".
  std::vector<std::string> nodes;  ///< Labels of the graph nodes computed in it.
  double operations = 0;           ///< Floating-point operations in its contractions, as really executed.
  double weight_bytes = 0;         ///< Constants that it reads.
  double activation_bytes = 0;     ///< Other tensors that it reads or writes, outside its own scratch.
  double seconds = 0;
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
};

/// A cluster compiled for all sizes that pass its guards.
class Executable {
 public:
  virtual ~Executable() = default;
  /// Generates no code and is cheap beside a run. The plan must not outlive the executable.
  virtual std::unique_ptr<Plan> bind(const SizeValues& sizes) const = 0;
};

/// Part of a model, both as the user's nodes and lowered for one class of sizes.
struct Cluster {
  const Graph& graph;
  prim::Program program;
};

/// One instance serves one model, so it may share what it can, such as packed weights, between the model's variants.
class Engine {
 public:
  virtual ~Engine() = default;
  /// Why it cannot take the node; nothing if it can.
  virtual std::optional<std::string> refusal(const Graph& graph, const Node& node) const = 0;
  /// May add guards. Calls do not overlap. The executable must not outlive the engine, the graph or the size context.
  virtual std::unique_ptr<Executable> compile(Cluster cluster, Trace& trace) = 0;
};

}  // namespace fusewright
