#include "engines/native/gpu/kernels/contraction.h"

namespace fusewright::native::gpu {

double Contraction::typical_work() const {
  constexpr int64_t kLeastRows = 16;
  return static_cast<double>(batches.hint() * round_up(rows.hint(), kLeastRows)) *
         static_cast<double>(columns.hint() * depth.hint());
}

double Contraction::operations(const SizeValues& sizes) const {
  return 2 * static_cast<double>(sizes(batches) * sizes(rows)) * static_cast<double>(sizes(columns) * sizes(depth));
}

std::string Contraction::describe(const SizeValues& sizes, const LoopNest& epilogue) const {
  const std::string after = summarize(epilogue);
  return fmt::format("{} {}{}x{}x{}{}{}", name, sizes(batches) == 1 ? "" : fmt::format("{} of ", sizes(batches)),
                     sizes(rows), sizes(depth), sizes(columns),
                     precision == Precision::Float32 ? "" : fmt::format(" {}", name_of(precision)),
                     after == "copy" ? "" : " + " + after);
}

void Contraction::record_uses(const LoopNest& epilogue, std::span<const runtime::Buffer> buffers,
                              Kernel& kernel) const {
  kernel.reads = {{a.batches.buffer}, {b.batches.buffer}};
  native::record_uses(epilogue, buffers, kernel);
}

}  // namespace fusewright::native::gpu
