#pragma once

#include <cstdint>
#include <limits>

namespace fusewright {

/// Limits on the clusters that an engine is given.
struct Clustering {
  /// A smaller cluster is left to later engines, if they take all of its nodes.
  int64_t minimum_nodes = 1;
  int64_t maximum_nodes = std::numeric_limits<int32_t>::max();
  /// Rounds of merging, or -1 for no limit. One is enough if the pipeline is ignored.
  int64_t max_iteration = 100;
  /// If false, a node joins its producer only if that makes no other consumer of the producer wait.
  bool ignore_pipeline = true;

  bool operator==(const Clustering&) const = default;
};

}  // namespace fusewright
