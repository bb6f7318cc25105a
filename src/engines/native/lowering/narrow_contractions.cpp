#include "engines/native/lowering/narrow_contractions.h"

#include <algorithm>

#include "engines/native/codegen/lanes.h"

namespace fusewright::native {
namespace {

constexpr int64_t kMostRows = 6;
constexpr int64_t kMostColumns = 8;
/// A dot product ends by adding up its lanes, which this depth pays for.
constexpr int64_t kLeastDotDepth = 128;
constexpr int64_t kMostShallowDepth = 16;
constexpr int64_t kRowsWorthCopying = 200;

/// Sums the product of the factors over `depth`, walking in `order`, for each index of the short axis `few` in turn.
/// The first factor does not move along that. The result has the factors' rank, and is row-major unless
/// it `lies_as_walked`.
Strided sum_each(StageBuilder& builder, const std::array<Strided, 2>& factors, int few, std::span<const int> depth,
                 const AxisOrder& order, bool lies_as_walked = false) {
  const auto sum = [&](int64_t index) {
    const std::array parts{part_of(factors[0], few, index, 1), part_of(factors[1], few, index, 1)};
    return builder.reduce(prim::ScalarOp::Add, parts, depth, order);
  };
  Dims shape = factors[0].shape;
  if (shape[few] == 1) return sum(0);
  for (const int axis : depth) shape[axis] = 1;
  Strided result = builder.temporary(factors[0].type, shape, lies_as_walked ? order : row_major(shape.size()));
  for (int64_t index = 0; index < shape[few].hint(); ++index) builder.copy(sum(index), part_of(result, few, index, 1));
  return result;
}

bool is_at_most(Dim size, int64_t most) { return size.is_static() && size.hint() <= most; }

/// A row-major copy whose rows are an odd number of cache lines apart, so that a strip of its columns fills a cache
/// evenly.
Strided with_spaced_rows(StageBuilder& builder, const Strided& x) {
  const Dim per_line = kCacheLine / static_cast<int64_t>(size_of(x.type));
  const Strided distinct = compacted(x);
  Dims spaced = distinct.shape;
  spaced.back() = (floor_div(ceil_div(spaced.back(), per_line), Dim(2)) * 2 + 1) * per_line;
  const Strided copy =
      part_of(builder.temporary(x.type, spaced, row_major(x.rank())), x.rank() - 1, 0, distinct.shape.back());
  builder.copy(distinct, copy);
  return expanded(copy, x.shape);
}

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

std::optional<Strided> shallow_matmul(StageBuilder& builder, const Strided& a, const Strided& b) {
  const int m = static_cast<int>(a.rank()) - 2;
  if (!is_at_most(a.shape.back(), kMostShallowDepth) || !is_at_most(b.shape.back(), ir::kMostNearStride) ||
      is_at_most(a.shape[m], 2 * kLongAxis) || a.is_broadcast()) {
    return std::nullopt;
  }
  AxisOrder by_rows = row_major(m + 2);
  std::swap(by_rows[m], by_rows[m + 1]);
  const bool lies_well = a.strides[m].is_static() && ir::loads_by_vectors(a.strides[m].hint());
  const MatMulFactors factors(lies_well ? a : builder.dense(a, by_rows), b);
  AxisOrder order = row_major(m + 3);
  std::swap(order[m], order[m + 2]);
  return factors.without_depth(sum_each(builder, factors.both, m + 2, {{factors.depth}}, order, true));
}

Strided matmul_by_shared_loops(StageBuilder& builder, const Strided& a, const Strided& b) {
  const int m = static_cast<int>(a.rank()) - 2;
  const int64_t rows = a.shape[m].hint();
  if (!a.shape[m].is_static() || rows < 2 || is_at_most(b.shape.back(), kMostColumns))
    return matmul_by_loop(builder, a, b);
  const int64_t sharers = std::clamp<int64_t>(rows / 2, 2, kMostRows);
  const Strided right = rows >= kRowsWorthCopying ? with_spaced_rows(builder, b) : b;
  Dims shape = a.shape;
  shape.back() = b.shape.back();
  Strided result = builder.temporary(a.type, shape, row_major(shape.size()));
  for (int64_t first = 0, count = 0; first < rows; first += count) {
    count = first < rows / sharers * sharers ? rows / sharers : 1;
    builder.copy(matmul_by_loop(builder, part_of(a, m, first, count), right), part_of(result, m, first, count));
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
