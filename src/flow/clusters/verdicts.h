#pragma once

#include "flow/clusters/lineup.h"
#include "flow/clusters/stage_graph.h"
#include "partition/partition.h"

namespace fusewright::flow {

/// Why the engine cannot take the step; nothing if it can.
std::optional<std::string> refusal(const Candidate& candidate, const StageGraph& graph, int step);

/// What each engine says of each step of a stage that computes data.
class Verdicts {
 public:
  /// The arguments must outlive it.
  Verdicts(const Lineup& lineup, const StageGraph& graph);

  /// Overrules an engine that had taken the step.
  void refuse(int step, int engine, std::string reason) { refusals_.at(step)[engine] = std::move(reason); }
  /// Clusters of steps, in the order to run them. Throws `Error`, with the refusals, if no engine takes a step.
  std::vector<partition::Cluster> clusters() const;
  /// Why the step lies on that engine, and on none before it.
  std::string reason(int step, int engine) const;

 private:
  std::vector<int> takers(int step) const;
  /// The first engine of the name that the plan gives the step, if that takes it.
  std::optional<int> planned(int step) const;

  const Lineup& lineup_;
  const StageGraph& graph_;
  std::map<int, std::vector<std::optional<std::string>>> refusals_;  ///< By step, and then by engine.
};

}  // namespace fusewright::flow
