#pragma once

#include "flow/stage_lowering.h"
#include "fusewright/extension.h"
#include "primitives/ancestry.h"

namespace fusewright::flow {

/// A lowered stage, seen as steps and variables with their types and symbolic shapes.
class StageGraph {
 public:
  /// `program` is the stage's, perhaps with other outputs. The arguments must outlive it.
  StageGraph(const Graph& model, const Region& region, const LoweredStage& stage, const prim::Program& program);

  const Graph& model() const { return model_; }
  const Region& region() const { return region_; }
  const LoweredStage& stage() const { return stage_; }
  const Region::Step& step(int index) const { return region_.steps()[index]; }
  std::string_view name(int variable) const { return region_.variables()[variable].name; }
  /// The step of this stage that makes it, or else `Region::kNone`.
  int producer(int variable) const;

  bool has_value(int variable) const { return stage_.values.by_variable.contains(variable); }
  prim::Value value(int variable) const { return stage_.values.by_variable.at(variable); }
  /// Whether it depends on the elements of the stage's inputs. Other values belong to no cluster: each has a copy.
  bool is_data(prim::Value value) const { return facts_[value.id()].is_data; }
  bool is_data(int variable) const { return is_data(value(variable)); }
  /// Whether it depends on no size either.
  bool is_constant(int variable) const { return facts_[value(variable).id()].is_constant; }
  /// The first variable that has this value, or else `Region::kNone`.
  int variable_of(prim::Value value) const { return facts_[value.id()].variable; }
  /// The label of the node that it was lowered for; null for an input or a weight.
  const std::string* origin(prim::Value value) const;

  /// What the step and its regions read.
  std::vector<int> reads(int step) const;
  /// Its outputs that are not omitted.
  std::vector<int> writes(int step) const;
  /// The instructions that it was lowered to, and those of what it reads.
  std::vector<prim::Value> instructions(int step) const;

  /// An output of the program. One that tuning judges may lie inside a node, and so be no variable.
  struct Output {
    prim::Value value;
    int variable;
  };
  const std::vector<Output>& outputs() const { return outputs_; }
  /// The variables that a value inside a node follows from.
  std::vector<int> sources(prim::Value value) const;
  /// The steps that compute data which the outputs need, in order.
  std::vector<int> live_steps() const;

  ValueInfo describe_value(int variable) const;
  NodeInfo describe_node(int step) const;

 private:
  struct Facts {
    bool is_data;
    bool is_constant;
    int variable = Region::kNone;
  };

  const Graph& model_;
  const Region& region_;
  const LoweredStage& stage_;
  const prim::Program& program_;
  std::vector<Facts> facts_;  ///< By instruction of the stage's builder.
  std::vector<Output> outputs_;
};

/// Without those that hold a graph or a type.
AttributeMap plain_attributes(const Node& node);

}  // namespace fusewright::flow
