#pragma once

#include <memory>
#include <string>
#include <vector>

#include "engines/engine.h"
#include "model/signature.h"
#include "ops/lower.h"

namespace fusewright {

class Variant;

/// What a run gives: the model's outputs, or in their place the values that `judged_values` picks.
enum class Results : uint8_t { Outputs, JudgedValues };

/// A variant settled for one exact set of inputs and shapes.
struct Binding {
  struct Input {
    const TensorInfo* info;
    Shape shape;
  };
  struct Output {
    DType type;
    Shape shape;
  };
  const Variant* variant;
  std::vector<Input> inputs;
  std::vector<Output> outputs;
  std::unique_ptr<Plan> plan;

  bool fits(const Call& call) const;
};

/// The model compiled for the class of calls that one call belongs to: those with the same inputs, whose sizes are
/// fixed or equal where that call's had to be, and pass the same guards.
class Variant {
 public:
  /// The output of the model that a result is, or else lies behind.
  struct Origin {
    size_t output;
    bool is_inside;
  };

  /// `precisions` must outlive it.
  Variant(const Graph& graph, const Call& call, const LayerPrecisions& precisions, Results results, Engine& engine,
          Trace& trace);

  /// The precisions that were asked for, and those that its layers got.
  const LayerPrecisions& precisions() const { return precisions_; }
  PrecisionByLayer layers() const { return executable_->layers(); }
  Origin origin(size_t result) const { return outputs_[result].origin; }

  /// Null if the call is not of this class. Generates no code.
  std::unique_ptr<Binding> bind(const Call& call) const;

  /// Each input with its symbolic shape, such as "x: float32[1,sequence]".
  std::vector<std::string> describe_inputs() const;
  /// The guards, except that each symbol is at least two.
  std::vector<std::string> describe_guards() const;

 private:
  class AxisClasses;
  struct Output {
    DType type;
    Dims shape;
    Origin origin;
  };

  /// Starts again with a new size context, and one symbol for each class of axes that is not static.
  void declare_arguments(const Call& call, const AxisClasses& classes);
  /// Makes the wanted results the outputs of the program.
  void declare_outputs(prim::Program& program, Results results);

  const LayerPrecisions& precisions_;
  std::vector<const TensorInfo*> inputs_;
  std::unique_ptr<SizeContext> sizes_;
  std::vector<size_t> symbol_axes_;  ///< Where each symbol's value lies among all the sizes of a call.
  std::vector<std::string> symbol_guards_;
  std::vector<ops::Argument> arguments_;
  std::vector<Output> outputs_;
  std::unique_ptr<Executable> executable_;
};

}  // namespace fusewright
