#pragma once

#include "engines/native/kernels/contraction.h"
#include "engines/native/kernels/winograd.h"
#include "engines/native/lowering/coded.h"

namespace fusewright::native {

/// A shorter run of adjacent elements would leave the vectors that scale it mostly empty.
constexpr int64_t kRunWorthScaling = 16;

/// The right operand of a contraction as the model has it.
struct RightOperand {
  Strided source;
  Packing packing;  ///< Walks `source`. Its panels are chosen later.
  /// The m of F(m,3), if the packing's matrix is to become one for each of Winograd's positions.
  int winograd_tile = 0;
  /// The input's channel that each matrix and depth index meets; for Winograd, each index of one position's depth.
  Layout channels;
  /// If set, `source` is its codes, which `can_group`.
  const Coded* coded = nullptr;
  /// If set, it stands for all the rest: these vary, and are transformed as filters on each run.
  std::optional<Winograd> filters;
};

/// Packs constant weights now, and anything else on each run.
BufferId pack(StageBuilder& builder, const RightOperand& b);

/// Chooses the panels and the kind of products, fills them into `contraction` with its `b`, and adds the stages that
/// make `result`, walked in `order`. If that is int32, the operands are codes: uint8 and int8, or both int16.
void add_contraction(StageBuilder& builder, Contraction contraction, RightOperand b, const Strided& result,
                     const AxisOrder& order);

}  // namespace fusewright::native
