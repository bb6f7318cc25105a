#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "engines/layer_precisions.h"
#include "graph/graph.h"
#include "primitives/program.h"
#include "primitives/trace.h"
#include "runtime/plan.h"
#include "sizes/size_context.h"

namespace fusewright {

/// What an engine is made with. See `Options`.
struct EngineSettings {
  int threads = 1;
  bool cache = false;
  std::optional<std::filesystem::path> cache_dir;
  bool warm_cache = false;
  /// Never empty, and cheap. For the thread that called `compile`, which it may leave by an exception.
  std::function<void()> poll = [] {};
  /// An engine that has no form for it runs on the CPU.
  Device device;
  /// If set, the GPU need not be there: plans are made for this compute capability, such as 90, and never run.
  std::optional<int> architecture;
  /// Those that the user gave this engine. It throws `Error` for one that it does not know.
  std::map<std::string, std::string> options;
};

/// A cluster compiled for all sizes that pass its guards.
class Executable {
 public:
  virtual ~Executable() = default;
  /// Generates no code and is cheap beside a run. The plan must not outlive the executable.
  virtual std::unique_ptr<Plan> bind(const SizeValues& sizes) const = 0;
  /// Where its plans' buffers lie. On a GPU they are aligned to 16 bytes, and a run is queued on the thread's stream.
  virtual Device device() const { return {}; }
  /// Every layer whose precision can be lowered, with the one that it has.
  virtual PrecisionByLayer layers() const { return {}; }
};

/// Part of a model, lowered for one class of sizes. `graph` is the whole model.
struct Cluster {
  const Graph& graph;
  prim::Program program;
  LayerPrecisions precisions;
  /// Whether it runs many times in a row, so that weights that fit a cache stay there.
  bool is_in_loop = false;
};

/// One instance serves one model, so it may share what it can, such as packed weights, between the model's variants.
class Engine {
 public:
  virtual ~Engine() = default;
  /// Why it cannot take a node that is lowered to the instruction, or reads it; nothing if it can.
  virtual std::optional<std::string> instruction_refusal(const prim::Instruction& /*instruction*/) const {
    return std::nullopt;
  }
  /// The precisions below float32 that it has on this machine.
  virtual std::vector<Precision> lower_precisions() const { return {}; }
  /// May add guards. Calls do not overlap. The executable must not outlive the engine, the graph or the size context.
  /// If it throws `Declined`, the nodes go to the next engine.
  virtual std::unique_ptr<Executable> compile(Cluster cluster, Trace& trace) = 0;
};

}  // namespace fusewright
