#pragma once

#include "flow/region.h"
#include "flow/symbols.h"
#include "primitives/builder.h"

namespace fusewright::flow {

/// Sizes of an axis below this change meaning (emptiness, broadcasting), so they are compiled in.
constexpr int64_t kLeastSymbolicSize = 2;

/// What lowering knew of a stage's variables, for cutting it into clusters.
struct StageValues {
  std::unique_ptr<prim::Builder> builder;
  std::unordered_map<int, prim::Value> by_variable;
  /// The program's inputs, and the variables of its outputs.
  std::vector<prim::Value> inputs;
  std::vector<int> outputs;
};

/// The steps of a region from some step on, as far as they can be one program for the values now in its frame.
struct LoweredStage {
  /// A tensor that it takes from the frame.
  struct Argument {
    int variable;
    DType type;
    Dims shape;
    /// As `element_number` gives them, if the code depends on them.
    std::optional<Dims> elements;
  };
  /// An input of the program: an argument's variable, or else the key of a random node.
  struct Input {
    int variable;
    const Node* random_node;
  };
  /// A value that it leaves in the frame.
  struct Result {
    /// An output of the program, by its index.
    struct Computed {
      size_t output;
    };
    /// What another variable holds.
    struct Same {
      int variable;
    };
    /// Sizes, or nothing at all.
    struct Known {
      DType type;
      Dims shape;
      Dims elements;
    };
    int variable;
    /// A program here needs only the sizes.
    std::variant<Computed, Same, Known, SharedTensor, prim::Program> source;
    Slot hints;
  };

  std::unique_ptr<SizeContext> sizes;
  std::vector<Place> symbols;
  std::vector<Argument> arguments;
  /// The variables whose default it uses, and which must not be fed.
  std::vector<int> defaults;
  std::vector<Input> inputs;
  prim::Program program;
  StageValues values;
  /// Whether it is the whole model. The program's outputs are then the model's, and there are no results.
  bool is_whole = false;
  std::vector<Result> results;
  size_t first = 0;
  /// The first step that it leaves out, and whether that runs on the host.
  size_t end = 0;
  bool ends_on_host = false;
  /// Runs in place of that step, if another engine has adopted it.
  std::optional<Region::Step> adopted;
};

/// Thrown if lowering needs the elements of a tensor that has a shape but no data.
struct NoElements {};

/// Where a stage starts, and what it is lowered for.
struct StageStart {
  const Graph& model;
  const Region& region;
  size_t first;
  /// The frame before that step. For the model's first stage its inputs are enough.
  std::span<const Slot> slots;
  SizeHistory& history;
  /// Whether to end where floating-point arithmetic on sizes is rounded to integers. The next stage has those as
  /// symbols, whereas using them as sizes here ties the variant to their values.
  bool ends_at_rounded_sizes;
};

LoweredStage lower_stage(const StageStart& start, const std::function<void()>& poll);

/// The one output of a program that needs only the sizes. The interpreter rounds each step as constant folding does,
/// which compiled code need not.
Tensor evaluate(const prim::Program& program, const SizeValues& sizes);

}  // namespace fusewright::flow
