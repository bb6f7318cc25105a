#include <cmath>

#include "flow/host/numeric.h"

namespace fusewright::flow {
namespace {

/// By Gaussian elimination with partial pivoting, in place.
double eliminate(std::span<double> matrix, int64_t size) {
  const auto row = [&](int64_t index) { return matrix.subspan(index * size, size); };
  double product = 1;
  for (int64_t step = 0; step < size; ++step) {
    int64_t largest = step;
    for (int64_t other = step + 1; other < size; ++other) {
      if (std::isnan(row(other)[step]) || std::abs(row(other)[step]) > std::abs(row(largest)[step])) largest = other;
    }
    const std::span<double> pivot = row(step);
    if (largest != step) std::ranges::swap_ranges(pivot, row(largest));
    product *= largest != step ? -pivot[step] : pivot[step];
    for (int64_t other = step + 1; other < size && pivot[step] != 0; ++other) {
      const std::span<double> target = row(other);
      const double factor = target[step] / pivot[step];
      for (int64_t column = step + 1; column < size; ++column) target[column] -= factor * pivot[column];
    }
  }
  return product;
}

void determinant(HostCall& call) {
  const Tensor& x = call.tensor(0);
  const Shape& shape = x.shape();
  if (!is_float(x.type()) || shape.size() < 2 || shape.back() != shape[shape.size() - 2]) {
    fail("X must be square matrices of floats, but is {}", describe(x));
  }
  const int64_t size = shape.back();
  Tensor result = call.allocate(x.type(), {shape.begin(), shape.end() - 2});
  constexpr int64_t kElementsInTask = 4096;
  const int64_t tasks = std::min(result.elements(), ceil_div(x.elements() + 1, kElementsInTask));
  share_work(call, tasks, x.elements() * size, [&](int64_t task) {
    std::vector<double> matrix(size * size);
    const Range mine = Range{0, result.elements()}.part(task, tasks);
    for (int64_t index = mine.begin; index < mine.end; ++index) {
      prim::load_elements<double>(x.type(), prim::element_address(x, index * size * size), 1, matrix);
      prim::store_element(result, index, eliminate(matrix, size));
    }
  });
  call.give(0, slot_of(std::move(result), call.input(0).free_axes));
}

HostFunction make_determinant(HostNode& node) {
  node.require_at_most(1, 1);
  return determinant;
}

constexpr auto kOps = std::to_array<HostOp>({{"Det", make_determinant}});

}  // namespace

std::span<const HostOp> determinant_ops() { return kOps; }

}  // namespace fusewright::flow
