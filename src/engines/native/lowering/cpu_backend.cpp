#include "engines/native/lowering/cpu_backend.h"

#include <algorithm>
#include <ranges>

#include "engines/native/codegen/lanes.h"
#include "engines/native/kernels/serial.h"
#include "engines/native/loops/loop_routine.h"
#include "primitives/elements.h"

namespace fusewright::native {
namespace {

/// Whether an index of a scatter sends each update to its own position on this axis, which the updates fill.
bool keeps_position(const StageBuilder& builder, const Strided& index, size_t axis, const Dims& shape) {
  if (axis >= index.rank() || index.shape[axis] != shape[axis] || index.moving_axes() != (shape[axis] == 1 ? 0 : 1))
    return false;
  if (index.buffer == kOffsetsBuffer) return index.offset == 0 && (shape[axis] == 1 || index.strides[axis] == 1);
  const Strided line = compacted(index);
  const Constant* const table = builder.static_constant(line);
  if (table == nullptr || !shape[axis].is_static()) return false;
  return std::ranges::all_of(std::views::iota(int64_t{0}, shape[axis].hint()), [&](int64_t place) {
    return prim::load_element<int64_t>(table->tensor, line.offset.hint() + place * line.strides[axis].hint()) == place;
  });
}

}  // namespace

void CpuBackend::add_ordered(StageBuilder& builder, const prim::Operation& operation, std::span<const Strided> operands,
                             const Strided& result) {
  const auto as_operand = [](const Strided& x) { return DenseOperand{x.buffer, x.offset, x.type, x.shape}; };
  constexpr size_t kFirstIndex = 2;
  std::vector<DenseOperand> dense;
  size_t batch_axes = 0;
  for (const Strided& operand : operands) {
    if (dense.size() == kFirstIndex && &operand != &operands.back() &&
        keeps_position(builder, operand, batch_axes, result.shape)) {
      ++batch_axes;
    } else {
      dense.push_back(as_operand(builder.dense(operand, row_major(operand.rank()))));
    }
  }
  auto kernel = make_serial_kernel(operation, std::move(dense), as_operand(result), builder.origin_label(), batch_axes);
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
