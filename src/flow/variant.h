#pragma once

#include "engines/engine.h"
#include "flow/output_pool.h"
#include "flow/stage_lowering.h"

namespace fusewright::flow {

class Variant;

/// What a run is for: the model's outputs, or the values that `judged_values` picks.
enum class Results : uint8_t { Outputs, JudgedValues };

/// What a judged value is to the model's user.
struct Origin {
  /// The output that it is, or else lies behind. None if it steers a later stage.
  std::optional<size_t> output;
  bool is_inside;
};

/// A variant settled for one exact set of shapes, and of the elements that it reads.
struct Binding {
  struct Argument {
    int variable;
    TensorType type;
    std::vector<int64_t> elements;
  };
  std::shared_ptr<const Variant> variant;
  std::vector<Argument> arguments;
  /// Those of the program.
  std::vector<TensorType> outputs;
  /// For each result its hints, and its tensor if that is known without a run.
  std::vector<Slot> results;
  /// Null if there is nothing to compute.
  std::unique_ptr<Plan> plan;

  bool fits(std::span<const Slot> slots) const;
};

/// Steps that one engine runs as one.
struct PlacedCluster {
  std::string_view engine;
  std::vector<int> steps;
  /// For each step, why no earlier engine has it. There are none if the stage is not cut.
  std::vector<std::string> reasons;
};

struct CompiledStage {
  std::unique_ptr<Executable> executable;
  std::vector<PlacedCluster> clusters;
};

/// A stage compiled for the class of frames that one frame belongs to: those whose sizes are fixed or equal where that
/// frame's had to be, and pass the same guards.
class Variant : public std::enable_shared_from_this<Variant> {
 public:
  using Compile = std::function<CompiledStage(LoweredStage&, prim::Program)>;

  Variant(const Region& region, LoweredStage stage, Results results, const Compile& compile);

  const Region& region() const { return region_; }
  const std::vector<PlacedCluster>& clusters() const { return compiled_.clusters; }
  /// Without its program and values.
  const LoweredStage& stage() const { return stage_; }
  /// The variables from before it that nothing after it reads.
  const std::vector<int>& last_uses() const { return last_uses_; }
  /// One for each of the last outputs of the program, which are there to be judged.
  const std::vector<Origin>& judged() const { return judged_; }
  /// The precisions that its layers got.
  PrecisionByLayer layers() const { return compiled_.executable ? compiled_.executable->layers() : PrecisionByLayer(); }

  /// Null if the frame is not of this class.
  std::unique_ptr<Binding> bind(std::span<const Slot> slots) const;

  /// Its first and last node.
  std::string describe_steps() const;
  /// The symbolic shape of an argument, such as "x: float32[1,sequence]".
  std::string describe_argument(size_t index) const;
  /// The guards, except that each axis with a symbol is at least two.
  std::vector<std::string> describe_guards() const;

 private:
  struct Output {
    DType type;
    Dims shape;
  };

  void add_judged_outputs(prim::Program& program);
  std::optional<SizeValues> evaluate(std::span<const Slot> slots) const;

  const Region& region_;
  LoweredStage stage_;
  std::vector<int> last_uses_;
  std::vector<Output> outputs_;
  std::vector<Origin> judged_;
  /// Shapes that an element of an argument could make absurdly large.
  std::vector<Dims> unbounded_shapes_;
  CompiledStage compiled_;
};

}  // namespace fusewright::flow
