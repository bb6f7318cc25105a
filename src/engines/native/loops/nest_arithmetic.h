#pragma once

#include "engines/native/codegen/ir.h"
#include "engines/native/loops/loop_passes.h"

namespace fusewright::native {

/// Emits a nest's arithmetic at one place in its loops, on any processor.
class NestArithmetic {
 public:
  NestArithmetic(const LoopNest& nest, const LoopPasses& plan) : nest_(nest), plan_(plan) {}
  virtual ~NestArithmetic() = default;

  /// Emits the op, unless its value is at hand.
  virtual ir::Value value(int op) = 0;

  ir::Value map(int op);
  /// A reduction's partial result, with its operand here folded in.
  ir::Value accumulate(int reduction, ir::Value before);
  ir::Value identity(int reduction) const;
  ir::Value combine(int reduction, ir::Value a, ir::Value b) const;
  /// Folds halves together until this many lanes are left.
  ir::Value fold(int reduction, ir::Value x, int lanes) const;

 protected:
  /// For lanes of which some are `bad`.
  static ir::Value first_bad(ir::Value bad, ir::Value indices);

 private:
  bool is_fusable_product(int op) const;
  ir::Value fused_product(int product, bool negate, ir::Value addend);

  const LoopNest& nest_;
  const LoopPasses& plan_;
};

}  // namespace fusewright::native
