#pragma once

#include <span>
#include <vector>

#include "fusewright/clustering.h"

/// Cuts a graph into clusters for several engines. It knows both only by number.
namespace fusewright::partition {

struct Node {
  /// Earlier nodes whose results it reads. They may repeat.
  std::vector<int> producers;
  /// Those that take it: at least one, in ascending order. The lowest has priority.
  std::vector<int> engines;
};

struct Cluster {
  int engine;
  std::vector<int> nodes;  ///< Ascending.
};

/// Every node is in one cluster, and each cluster reads only those before it. `limits` has an entry for each engine.
/// Takes O(E log E) for each engine, times the rounds if it heeds the pipeline.
std::vector<Cluster> partition(std::span<const Node> nodes, std::span<const Clustering> limits);

}  // namespace fusewright::partition
