#include "engines/native/gpu/gpu_backend.h"

#include "engines/native/gpu/kernels/loops.h"
#include "engines/native/gpu/kernels/ordered.h"

namespace fusewright::native::gpu {
namespace {

/// The first pass of a sort compares each element with this many.
constexpr int kFirstWays = 64;

Dense dense(const Strided& x) { return {x.buffer, x.offset, x.type}; }

Dim count_between(const Dims& shape, size_t begin, size_t end) {
  return product({shape.begin() + static_cast<ptrdiff_t>(begin), shape.begin() + static_cast<ptrdiff_t>(end)});
}

void add_sort(StageBuilder& builder, const Strided& keys, bool descending, const Strided& result) {
  const Dim length = keys.shape.back();
  Merge merge{dense(keys), descending, {}, {},        count_between(keys.shape, 0, keys.rank() - 1),
              length,      length,     1,  kFirstWays};
  while (guard_less(merge.run * merge.ways, length)) {
    merge.to = dense(builder.temporary(DType::Int64, keys.shape, row_major(keys.rank())));
    builder.add(make_merge_kernel(merge));
    merge.from = merge.to;
    merge.run *= std::exchange(merge.ways, Merge::kWaysAtOnce);
  }
  merge.to = dense(result);
  merge.kept = result.shape.back();
  builder.add(make_merge_kernel(merge));
}

void add_scatter(StageBuilder& builder, const prim::Scatter& scatter, std::span<const Strided> operands,
                 const Strided& result) {
  const std::span<const Strided> indices = operands.subspan(2);
  const Dim count = product(indices[0].shape);
  // Gathering from the offsets themselves checks the indices and flattens them.
  const Strided targets = builder.temporary(DType::Int64, {count}, {0});
  Stage flatten{.kind = Stage::Kind::Gather,
                .count = count,
                .reads = {{kOffsetsBuffer, 0, coalesce({{count, 0}})}},
                .write = targets.access({0})};
  for (size_t axis = 0; axis < indices.size(); ++axis) {
    flatten.reads.push_back(indices[axis].access(row_major(indices[axis].rank())));
    flatten.indexed.push_back({result.shape[axis], count_between(result.shape, axis + 1, indices.size())});
  }
  builder.add(std::move(flatten));
  const Strided order = builder.temporary(DType::Int64, {count}, {0});
  add_sort(builder, targets, false, order);
  const Strided data = builder.dense(expanded(operands[0], result.shape), row_major(result.rank()));
  builder.add(make_scatter_kernel({scatter.combine, dense(data), dense(operands[1]), dense(targets), dense(order),
                                   dense(result), product(result.shape),
                                   count_between(result.shape, indices.size(), result.rank()), count}));
}

}  // namespace

void GpuBackend::add_ordered(StageBuilder& builder, const prim::Operation& operation, std::span<const Strided> operands,
                             const Strided& result) {
  if (const auto* const scan = std::get_if<prim::Scan>(&operation)) {
    builder.add(
        make_scan_kernel({scan->op, dense(operands[0]), dense(result), count_between(result.shape, 0, scan->axis),
                          result.shape[scan->axis], count_between(result.shape, scan->axis + 1, result.rank())}));
  } else if (const auto* const sort = std::get_if<prim::Sort>(&operation)) {
    add_sort(builder, operands[0], sort->descending, result);
  } else {
    add_scatter(builder, std::get<prim::Scatter>(operation), operands, result);
  }
}

std::unique_ptr<runtime::KernelOutline> GpuBackend::make_loop(LoopNest nest, std::span<const runtime::Buffer> buffers) {
  return make_loop_kernel(std::move(nest), buffers);
}

bool GpuBackend::stitches(const Layout& reduction) const {
  // All passes over a result stay in one block, which for a few long ones would leave most of the machine idle.
  constexpr int64_t kLongWork = 64 << 10;
  constexpr int64_t kResultsSideBySide = 32;
  const int64_t results = span_of(reduction).hint() + 1;
  const int64_t blocks = reduction.back().stride == 0 ? results : ceil_div(results, kResultsSideBySide);
  return blocks >= machine_.multiprocessors || count_of(reduction).hint() / blocks <= kLongWork;
}

}  // namespace fusewright::native::gpu
