#include "engines/native/lowering/cpu_backend.h"

#include <algorithm>

#include "engines/native/codegen/lanes.h"
#include "engines/native/kernels/serial.h"
#include "engines/native/loops/loop_routine.h"

namespace fusewright::native {

void CpuBackend::add_ordered(StageBuilder& builder, const prim::Operation& operation, std::span<const Strided> operands,
                             const Strided& result) {
  const auto as_operand = [](const Strided& x) { return DenseOperand{x.buffer, x.offset, x.type, x.shape}; };
  std::vector<DenseOperand> dense(operands.size());
  std::ranges::transform(operands, dense.begin(), as_operand);
  auto kernel = make_serial_kernel(operation, std::move(dense), as_operand(result), builder.origin_label());
  kernel->may_fail = std::holds_alternative<prim::Scatter>(operation);
  builder.add(std::move(kernel));
}

std::unique_ptr<runtime::KernelOutline> CpuBackend::make_loop(LoopNest nest, std::span<const runtime::Buffer> buffers) {
  return make_loop_kernel(std::move(nest), buffers, code);
}

std::unique_ptr<runtime::KernelOutline> CpuBackend::make_transposition(const Transposition& copy) {
  // A loop is faster than finding the place of each matrix this small.
  constexpr int64_t kFewElements = 12;
  const Dim elements = copy.rows.extent * copy.columns.extent;
  const auto fits = [](Dim count, Dim pitch) {
    return count.is_static() && pitch.is_static() && count.hint() <= pitch.hint();
  };
  if ((elements.is_static() && elements.hint() <= kFewElements) ||
      (fits(copy.columns.extent, copy.rows.stride) && ir::loads_by_vectors(copy.rows.stride.hint())) ||
      (fits(copy.rows.extent, copy.columns.stride) && ir::stores_by_vectors(code.target(), copy.columns.stride.hint())))
    return nullptr;
  return make_transpose_kernel(copy);
}

}  // namespace fusewright::native
