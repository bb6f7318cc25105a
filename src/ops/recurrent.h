#pragma once

#include "ops/table.h"

namespace fusewright::ops {

/// The nodes that stand for an RNN, GRU or LSTM; none for another op. Each direction has one that projects the inputs
/// of all steps at once, and a Scan whose body is one step; a last node joins the directions. The Scan has the form of
/// opset 9; the others are in domains of our own, and keep the node's label.
std::vector<Node> expand_recurrent(const Node& node);

/// The definition of one of those nodes, bar the Scan; null for any other.
const Op* find_recurrent_part(const Node& node);

}  // namespace fusewright::ops
