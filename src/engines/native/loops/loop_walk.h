#pragma once

#include "engines/native/codegen/ir.h"
#include "engines/native/loops/loop_generator.h"

namespace fusewright::native {

/// The lanes of the widest step along the innermost axis: fewer where 64-bit sums would crowd the registers.
int wide_step(const LoopNest& nest, const Target& target);

/// Emits the loops over a nest's axes on a CPU, and keeps track of where each op then is.
class LoopWalk {
 protected:
  LoopWalk(const LoopNest& nest, const LoopSignature& signature);

  /// What is known at one place in the loops.
  struct Scope {
    std::vector<ir::Value> values;  // By op.
    // By op, for the first lane. An op that touches memory moves its address, so that each loop adds only its own term
    // and the innermost is left to the addressing mode; any other moves its offset.
    std::vector<ir::Address> addresses;
    std::vector<ir::Value> offsets;
    std::vector<ir::Value> indices;  // By axis, for the first lane.
    ir::Value row;
    int lanes = 1;
    ir::Value mask;
    ir::Value active;  // How many lanes the mask has set.
  };
  using AtRow = std::function<void(ir::Value row, const std::function<void()>& body)>;

  static int64_t bytes_of(DType type) { return static_cast<int64_t>(size_of(type)); }
  ir::Value parameter(Dim dim) const { return parameters_[signature_.parameter_of(dim)]; }
  ir::Value size(Dim dim) const { return dim.is_static() ? dim.hint() : parameter(dim); }

  /// Emits `body` with `axis` at `index`, and forgets what it computed.
  void at(size_t axis, ir::Value index, const std::function<void()>& body);
  /// Calls `line_body` for each stretch of rows along the innermost row axis, so that only its start needs divisions.
  void for_each_line(const std::function<void(ir::Value first, ir::Value end, const AtRow&)>& line_body);
  /// Wide steps, then single vectors, the last of them masked.
  void along_lanes(ir::Value begin, ir::Value end, const std::function<void()>& body);

  const LoopNest& nest_;
  const int wide_;  ///< The lanes of a wide step.
  const ir::Value rows_begin_ = ir::argument(offsetof(LoopArguments, rows.begin));
  Scope scope_;

 private:
  ir::Value constant(int index, ir::Address parameters) const;
  void at_line(std::span<const size_t> axes, ir::Value line, const std::function<void()>& body);

  const LoopSignature& signature_;
  std::vector<ir::Value> parameters_;
};

}  // namespace fusewright::native
