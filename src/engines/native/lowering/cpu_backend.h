#pragma once

#include "engines/native/codegen/code_library.h"
#include "engines/native/codegen/lanes.h"
#include "engines/native/loops/long_reductions.h"
#include "engines/native/lowering/lower_layers.h"

namespace fusewright::native {

/// Makes `runtime::Kernel`s.
class CpuBackend final : public Backend {
 public:
  CpuBackend(CodeLibrary& code, bool weights_stay_cached) : code(code), weights_stay_cached(weights_stay_cached) {}

  CodeLibrary& code;
  /// Whether the program runs again before its weights have left the caches.
  const bool weights_stay_cached;

  Strided matmul(StageBuilder& builder, const LayerOperand& a, const LayerOperand& b) override {
    return layers(builder).matmul(a, b);
  }
  Strided conv(StageBuilder& builder, const prim::Conv& conv, const LayerOperand& x, const LayerOperand& weights,
               const Dims& shape) override {
    return layers(builder).conv(conv, x, weights, shape);
  }
  void add_ordered(StageBuilder& builder, const prim::Operation& operation, std::span<const Strided> operands,
                   const Strided& result) override;
  std::unique_ptr<runtime::KernelOutline> make_loop(LoopNest nest, std::span<const runtime::Buffer> buffers) override;
  std::unique_ptr<runtime::KernelOutline> make_transposition(const Transposition& copy) override;
  std::vector<LoopNest> divide(LoopNest nest, std::vector<runtime::Buffer>& buffers) const override {
    return split_long_reduction(std::move(nest), buffers);
  }
  bool stitches(const Layout& reduction) const override { return !is_too_long_to_stitch(reduction); }
  bool gathers_by_vectors(DType type) const override { return ir::gathers_by_vectors(code.target(), type); }
  bool regroups_loops() const override { return true; }
  bool needs_unsigned_codes() const override { return code.target().has_integer_dot; }

 private:
  LayerLowering& layers(StageBuilder& builder) { return layers_ ? *layers_ : layers_.emplace(builder); }

  std::optional<LayerLowering> layers_;
};

/// For the lowerings that it calls.
inline CpuBackend& cpu_of(const StageBuilder& builder) { return static_cast<CpuBackend&>(builder.compilation.backend); }

}  // namespace fusewright::native
