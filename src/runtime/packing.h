#pragma once

#include <cstdint>
#include <span>

namespace fusewright::runtime {

/// Memory that is in use from step `first` to step `last`, both included.
struct Lifetime {
  int64_t bytes = 0;
  int first = 0;
  int last = 0;
  int64_t offset = 0;
};

/// Gives each a cache-aligned offset so that no two in use at one step overlap. Returns the bytes needed in all.
int64_t pack_lifetimes(std::span<Lifetime> lifetimes);
/// The same for buffers that threads divide among them in order. Unless that takes much more room, those that reuse
/// memory have the same middle: a thread then overwrites lines that its own cache holds, or a neighbour's.
int64_t pack_for_threads(std::span<Lifetime> lifetimes);

}  // namespace fusewright::runtime
