#pragma once

#include <array>

#include "engines/native/gpu/machine.h"
#include "engines/native/lowering/backend.h"

namespace fusewright::native::gpu {

constexpr std::array kLowerPrecisions{Precision::TensorFloat32, Precision::Float16, Precision::BFloat16};

class Libraries;

/// Makes `gpu::Kernel`s.
class GpuBackend final : public Backend {
 public:
  GpuBackend(const Machine& machine, Libraries& libraries) : machine_(machine), libraries_(libraries) {}

  Strided matmul(StageBuilder& builder, const LayerOperand& left, const LayerOperand& right) override;
  Strided conv(StageBuilder& builder, const prim::Conv& conv, const LayerOperand& input, const LayerOperand& filters,
               const Dims& shape) override;
  void add_ordered(StageBuilder& builder, const prim::Operation& operation, std::span<const Strided> operands,
                   const Strided& result) override;
  std::unique_ptr<runtime::KernelOutline> make_loop(LoopNest nest, std::span<const runtime::Buffer> buffers) override;
  bool walks_crosswise() const override { return true; }
  bool stitches(const Layout& reduction) const override;

 private:
  Machine machine_;
  Libraries& libraries_;
};

}  // namespace fusewright::native::gpu
