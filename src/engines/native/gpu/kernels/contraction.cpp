#include "engines/native/gpu/kernels/contraction.h"

namespace fusewright::native::gpu {

double Contraction::operations(const SizeValues& sizes) const {
  double operations = 2;
  for (const Layout* const layout : {&a.batches.layout, &a.lines, &a.depth, &b.lines}) {
    for (const Run& run : *layout) operations *= static_cast<double>(sizes(run.extent));
  }
  return operations;
}

std::string Contraction::describe(const SizeValues& sizes, const LoopNest& epilogue) const {
  const auto count = [&](const Layout& layout) { return BoundLayout(layout, sizes).count(); };
  const int64_t batch_count = count(a.batches.layout);
  const std::string after = summarize(epilogue);
  return fmt::format("{} {}{}x{}x{}{}{}", name, batch_count == 1 ? "" : fmt::format("{} of ", batch_count),
                     count(a.lines), count(a.depth), count(b.lines),
                     precision == Precision::Float32 ? "" : fmt::format(" {}", name_of(precision)),
                     after == "copy" ? "" : " + " + after);
}

void Contraction::record_uses(const LoopNest& epilogue, std::span<const runtime::Buffer> buffers,
                              Kernel& kernel) const {
  kernel.reads = {{a.batches.buffer}, {b.batches.buffer}};
  native::record_uses(epilogue, buffers, kernel);
}

}  // namespace fusewright::native::gpu
