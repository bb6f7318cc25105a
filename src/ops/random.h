#pragma once

#include "ops/table.h"

/// Ops that draw random numbers. Each element is a hash of the node's key and its own position, so it is computed, and
/// fused, like any other, and does not depend on the engine or the threads.
namespace fusewright::ops {

/// Whether the node may give other results for the same inputs.
bool is_random(const Node& node);
/// The node's attribute "seed".
std::optional<uint64_t> own_seed(const Node& node);
/// The key for one draw in one run of a model.
uint64_t random_key(uint64_t seed, uint64_t run, uint64_t draw);

// The first two are also the ops that end in "Like", and those that start with "Keyed", whose second input is the key.
Outputs lower_random_normal(Call& call);
Outputs lower_random_uniform(Call& call);
Outputs lower_bernoulli(Call& call);
Outputs lower_multinomial(Call& call);
Outputs lower_dropout(Call& call);

}  // namespace fusewright::ops
