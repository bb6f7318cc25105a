#pragma once

#include "engines/native/kernels/transpose.h"
#include "engines/native/lowering/coded.h"

namespace fusewright::native {

/// An operand of a matmul or convolution.
struct LayerOperand {
  /// Adds the stages that make its values, unless they are there.
  std::function<Strided()> values;
  const Coded* coded;  ///< Null unless the model has it quantised.
  /// The same values before a last step that a contraction may take over: a widening from 16 bits, or a product with a
  /// constant scalar, which is then the `factor`.
  struct Source {
    Strided values;
    std::optional<Strided> factor;
  };
  std::optional<Source> source;
  bool is_non_negative;
};

/// What lowering and fusion leave to the kind of processor. One instance serves one compilation.
class Backend {
 public:
  virtual ~Backend() = default;

  // These choose an algorithm and the result's layout, and add the stages.
  virtual Strided matmul(StageBuilder& builder, const LayerOperand& a, const LayerOperand& b) = 0;
  virtual Strided conv(StageBuilder& builder, const prim::Conv& conv, const LayerOperand& x,
                       const LayerOperand& weights, const Dims& shape) = 0;
  /// A Scatter, Scan or Sort into `result`. All are dense and row-major, but the data of a Scatter may be one element,
  /// and its indices lie anyhow.
  virtual void add_ordered(StageBuilder& builder, const prim::Operation& operation, std::span<const Strided> operands,
                           const Strided& result) = 0;

  virtual std::unique_ptr<runtime::KernelOutline> make_loop(LoopNest nest,
                                                            std::span<const runtime::Buffer> buffers) = 0;
  /// The nests to make loops of, in order, for the work of this one. It may add temporaries.
  virtual std::vector<LoopNest> divide(LoopNest nest, std::vector<runtime::Buffer>& /*buffers*/) const {
    return {std::move(nest)};
  }
  /// Null if a loop does it as well.
  virtual std::unique_ptr<runtime::KernelOutline> make_transposition(const Transposition& /*copy*/) { return nullptr; }

  /// Whether a loop is quick with operands that lie along another axis than its result.
  virtual bool walks_crosswise() const { return false; }
  /// Whether a loop is quick to gather elements of this type that lie near each other.
  virtual bool gathers_by_vectors(DType /*type*/) const { return false; }
  /// Whether a loop that reduces to this layout should go on to a further pass that uses the results.
  virtual bool stitches(const Layout& /*reduction*/) const { return true; }
  /// Whether loops over the same operands are merged, and cheap values are computed again in the loops that use them.
  virtual bool regroups_loops() const { return false; }
  /// Whether contractions take varying codes as uint8 alone.
  virtual bool needs_unsigned_codes() const { return false; }
};

}  // namespace fusewright::native
