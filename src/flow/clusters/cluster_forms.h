#pragma once

#include "flow/clusters/stage_graph.h"

namespace fusewright::flow {

/// Steps of a stage, with the variables that cross their border as data.
struct Cut {
  std::vector<int> steps;
  std::vector<int> inputs;
  std::vector<int> outputs;
};

struct ProgramForm {
  /// Takes the cut's inputs, and then a key for each of the random nodes.
  prim::Program program;
  std::vector<const Node*> random_nodes;
};
/// Lowers the steps again, by themselves.
ProgramForm as_program(const StageGraph& graph, const Cut& cut);
/// The program of one value. It takes the stage's inputs, and then these variables in place of what lies behind them.
prim::Program as_program(const StageGraph& graph, prim::Value value, std::span<const int> inputs = {});

struct OnnxForm {
  Graph model;
  /// The cut's inputs, and then the stage's inputs and sizes that the model reads besides.
  std::vector<int> inputs;
};
/// The steps' nodes. What they read of constants and sizes is an initializer if it is stored. Otherwise the node that
/// computes it comes along, if `takes` that step, or else we compute it.
OnnxForm as_onnx(const StageGraph& graph, const Cut& cut, const std::function<bool(int step)>& takes);

}  // namespace fusewright::flow
