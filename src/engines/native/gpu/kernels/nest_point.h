#pragma once

#include "engines/native/gpu/codegen/emitter.h"
#include "engines/native/loops/nest_arithmetic.h"

namespace fusewright::native::gpu {

/// How a nest's last axis is cut into vectors at one set of sizes.
struct NestForm {
  /// Vectors never straddle a multiple of `run`, which divides that axis, and have at most `most_lanes`.
  NestForm(const LoopNest& nest, const SizeValues& sizes, int64_t run, int most_lanes);

  std::string key() const;

  int lanes = 1;
  /// By op: whether its vectors start at multiples of their size.
  std::vector<bool> is_aligned;
};

/// One thread's values at one vector of a nest's points. Each is emitted when first asked for, so that must not be in a
/// branch or loop that ends before its other uses.
class NestPoint final : public NestArithmetic {
 public:
  /// What all points of a nest share.
  struct Context {
    Emitter& emitter;
    const LoopNest& nest;
    const LoopPasses& plan;
    const NestForm& form;
  };

  /// `indices` are by axis, and that of the last is the first lane's. They lie within the nest. A point without those
  /// of the reduced axes is the `outer` one of its reduced points, and holds the values that they share.
  NestPoint(const Context& context, std::vector<Value> indices, NestPoint* outer = nullptr);

  Value value(int op) override;
  /// Gives a reduction or the tile its value.
  void set(int op, Value value) { values_[op] = value; }
  /// Emits every op that does not vary along the reduced axes and needs no more than this many passes.
  void compute_shared(int passes);
  /// Emits the loads that depend on nothing, so that they are under way early.
  void load_ahead();
  /// Emits what these stores write. Call it for all of a thread's points before any `store`, which loads cannot pass.
  void prepare(std::span<const int> stores);
  void store(std::span<const int> stores, Value condition);

 private:
  Value load(int op);
  Value checked_index(int gather, size_t axis);
  /// In elements, without the op's own offset; a vector unless the lanes are side by side or all the same.
  Value offset(int op, DType type, bool each_lane);
  Address address(int op, Value offset);

  Context context_;
  std::vector<Value> indices_;
  NestPoint* outer_;
  std::vector<Value> values_;
};

/// On all axes but the last.
std::vector<Value> row_indices(Emitter& emitter, const LoopNest& nest, Value row);

/// A nest as the end of a kernel that makes rows of results.
class Epilogue {
 public:
  explicit Epilogue(LoopNest nest) : nest_(std::move(nest)), plan_(nest_) {}

  const LoopNest& nest() const { return nest_; }
  NestPoint at(Emitter& emitter, const NestForm& form, Value row, Value column) const;
  /// Computes with the kernel's results at that point.
  void prepare(NestPoint& point, Value results) const;
  void store(NestPoint& point, Value condition) const { point.store(plan_.final_stores, condition); }

 private:
  LoopNest nest_;
  LoopPasses plan_;
};

}  // namespace fusewright::native::gpu
