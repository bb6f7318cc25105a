#include "engines/native/lowering/narrow_contractions.h"

#include <algorithm>

#include "engines/native/lowering/cpu_backend.h"

namespace fusewright::native {
namespace {

constexpr int64_t kMostRows = 6;
constexpr int64_t kMostColumns = 8;
/// A dot product ends by adding up its lanes, which this depth pays for.
constexpr int64_t kLeastDotDepth = 128;

/// Sums the product of the factors over `depth`, walking in `order`, for each index of the short axis `few` in turn.
/// The first factor does not move along that. The result has the factors' rank, and is row-major.
Strided sum_each(StageBuilder& builder, const std::array<Strided, 2>& factors, int few, std::span<const int> depth,
                 const AxisOrder& order) {
  const auto sum = [&](int64_t index) {
    const std::array parts{part_of(factors[0], few, index, 1), part_of(factors[1], few, index, 1)};
    return builder.reduce(prim::ScalarOp::Add, parts, depth, order);
  };
  Dims shape = factors[0].shape;
  if (shape[few] == 1) return sum(0);
  for (const int axis : depth) shape[axis] = 1;
  Strided result = builder.temporary(factors[0].type, shape, row_major(shape.size()));
  for (int64_t index = 0; index < shape[few].hint(); ++index) builder.copy(sum(index), part_of(result, few, index, 1));
  return result;
}

bool is_at_most(Dim size, int64_t most) { return size.is_static() && size.hint() <= most; }

}  // namespace

std::optional<Strided> narrow_matmul(StageBuilder& builder, const Strided& a, const Strided& b) {
  const int m = static_cast<int>(a.rank()) - 2;
  const Dim depth = a.shape.back();
  if (builder.static_constant(b) != nullptr || b.is_broadcast() || a.is_broadcast() ||
      is_at_most(depth, kLeastDotDepth - 1) || a.strides.back() != 1) {
    return std::nullopt;
  }
  const bool has_few_rows = is_at_most(a.shape[m], kMostRows);
  if (!has_few_rows && !is_at_most(b.shape.back(), kMostColumns)) return std::nullopt;
  AxisOrder by_columns = row_major(m + 2);
  std::swap(by_columns[m], by_columns[m + 1]);
  MatMulFactors factors(a, has_few_rows ? b : builder.dense(b, by_columns));
  if (has_few_rows) std::swap(factors.both[0], factors.both[1]);
  return factors.without_depth(
      sum_each(builder, factors.both, has_few_rows ? m : m + 2, {{factors.depth}}, factors.order));
}

Strided matmul_by_shared_loops(StageBuilder& builder, const Strided& a, const Strided& b) {
  // With 16 registers, the sums of a third row of 64-bit numbers would spill.
  const int64_t sharers = size_of(a.type) == 8 && cpu_of(builder).code.target().registers <= 16 ? 2 : 3;
  const int m = static_cast<int>(a.rank()) - 2;
  const int64_t rows = a.shape[m].hint();
  if (!a.shape[m].is_static() || rows < sharers || is_at_most(b.shape.back(), kMostColumns))
    return matmul_by_loop(builder, a, b);
  Dims shape = a.shape;
  shape.back() = b.shape.back();
  Strided result = builder.temporary(a.type, shape, row_major(shape.size()));
  for (int64_t first = 0, count = 0; first < rows; first += count) {
    count = first < rows / sharers * sharers ? rows / sharers : rows - first;
    builder.copy(matmul_by_loop(builder, part_of(a, m, first, count), b), part_of(result, m, first, count));
  }
  return result;
}

Strided conv_along_lines(StageBuilder& builder, const ConvViews& views, const Dims& shape) {
  const ConvFactors factors(views, shape);
  AxisOrder order = factors.axes();
  const auto line = order.begin() + factors.depth.front() - 1;
  std::rotate(line, line + 1, order.end());
  return builder.reshape(sum_each(builder, factors.both, ConvFactors::kResult, factors.depth, order), shape);
}

Strided conv_along_channels(StageBuilder& builder, ConvViews views, const Dims& shape) {
  AxisOrder groups_last = row_major(views.filters.rank());
  std::ranges::rotate(groups_last, groups_last.begin() + 1);
  views.filters = builder.dense(views.filters, groups_last);
  const ConvFactors factors(views, shape);
  AxisOrder order = factors.axes();
  std::rotate(order.begin() + ConvFactors::kGroup, order.begin() + ConvFactors::kGroup + 1, order.end());
  return builder.reshape(builder.reduce(prim::ScalarOp::Add, factors.both, factors.depth, order), shape);
}

}  // namespace fusewright::native
