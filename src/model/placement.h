#pragma once

#include "flow/observation.h"

namespace fusewright {

/// Where a node ran.
struct PlacedNode {
  const Node* node;
  std::string engine;
  /// Numbered from zero in the order that they ran; none for a node on the host.
  std::optional<int> cluster;
  /// Why no earlier engine has it; empty for the first.
  std::string reason;
};

/// The nodes of the bindings' clusters, and then those that ran on the host.
std::vector<PlacedNode> placed_nodes(std::span<const std::shared_ptr<const flow::Binding>> bindings,
                                     std::span<const flow::Region::Step* const> host_steps = {});

/// A line for each engine, and a table of the nodes if any is not on the first.
std::string describe_placement(std::span<const PlacedNode> nodes);

}  // namespace fusewright
