#pragma once

#include "engines/native/codegen/ir.h"

/// Moving elements between lanes, which is several times faster than gathering or scattering them.
namespace fusewright::native::ir {

/// Lane i of the result is lane `source(i)` of the vectors, which are alike, laid end to end.
Value pick_lanes(std::span<const Value> vectors, int lanes, const std::function<int(int)>& source);

/// The sum of two whole x86 vectors of int32, in the first one's register. Left to LLVM, the sums of a full tile wander
/// between registers, and spill.
Value add_in_place(Value sum, Value term);

Value is_same(Address a, Address b);

/// The lanes of a step along an axis. If `active` is set, only so many of the first are touched.
struct Step {
  int lanes;
  Value active;
};

constexpr int64_t kMostNearStride = 4;
/// Whether elements this far apart are loaded by whole vectors, and whether they are stored so.
bool loads_by_vectors(int64_t stride);
bool stores_by_vectors(const Target& target, int64_t stride);
/// As `load_element`, from every `stride`-th element. What lies between them is read too.
Value load_strided(Address first, DType type, int64_t stride, Step step);
/// As `store_element`, to every `stride`-th element.
void store_strided(Address first, DType type, Value value, int64_t stride, Step step);

/// Whether `gather_words` is quick where a vector's offsets rise by up to `kMostNearGatherStep` from lane to lane.
inline bool gathers_by_vectors(const Target& target, DType type) {
  return target.has_variable_shuffle() && size_of(type) == kWord;
}
constexpr int kMostNearGatherStep = 2;
/// The elements at these int32 offsets, which fill whole vectors. What lies between them may be read too.
Value gather_words(Address start, DType type, Value offsets, Value mask);

}  // namespace fusewright::native::ir
