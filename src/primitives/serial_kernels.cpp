#include "primitives/serial_kernels.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>

#include "primitives/elements.h"
#include "primitives/scalar_math.h"

namespace fusewright::prim {
namespace {

/// A tensor seen as rows of `length` elements, one of which is held in a wide type.
template <class Wide>
class RowBuffer {
 public:
  RowBuffer(const Tensor& tensor, int64_t length) : tensor_(tensor), values_(length) {}

  std::span<Wide> load(int64_t row) {
    load_elements<Wide>(tensor_.type(), element_address(tensor_, row * std::ssize(values_)), 1, values_);
    return values_;
  }
  void store(const Tensor& target, int64_t row) const {
    store_elements<Wide>(target.type(), element_address(target, row * std::ssize(values_)), 1, values_);
  }

 private:
  const Tensor& tensor_;
  std::vector<Wide> values_;
};

/// The order of `Sort`, in which NaN is the greatest value.
template <class Wide>
bool precedes(Wide a, Wide b) {
  if constexpr (std::is_floating_point_v<Wide>) {
    if (std::isnan(b)) return !std::isnan(a);
  }
  return a < b;
}

}  // namespace

void run_scatter(const Scatter& scatter, std::span<const Tensor> operands, const Tensor& result) {
  const Tensor& updates = operands[1];
  const std::span<const Tensor> indices = operands.subspan(2);
  const int64_t count = indices.front().elements();
  const int64_t length = updates.elements() / count;
  const auto target_row = [&](int64_t update) {
    int64_t row = 0;
    for (size_t axis = 0; axis < indices.size(); ++axis) {
      const int64_t size = result.shape()[axis];
      row = row * size + checked_index(load_element<int64_t>(indices[axis], update), size);
    }
    return row;
  };

  std::memcpy(result.data(), operands[0].data(), result.bytes());
  if (!scatter.combine) {
    for (int64_t update = 0; update < count; ++update) {
      std::memcpy(element_address(result, target_row(update) * length), element_address(updates, update * length),
                  length * size_of(result.type()));
    }
    return;
  }
  with_wide_type(result.type(), [&, op = *scatter.combine]<class Wide>() {
    RowBuffer<Wide> old_rows(result, length);
    RowBuffer<Wide> new_rows(updates, length);
    for (int64_t update = 0; update < count; ++update) {
      const int64_t row = target_row(update);
      const std::span<Wide> values = old_rows.load(row);
      std::ranges::transform(values, new_rows.load(update), values.begin(),
                             [op](Wide a, Wide b) { return compute(op, a, b); });
      old_rows.store(result, row);
    }
  });
}

void run_scan(const Scan& scan, const Tensor& operand, const Tensor& result) {
  const int64_t length = operand.shape().back();
  with_wide_type(operand.type(), [&]<class Wide>() {
    RowBuffer<Wide> rows(operand, length);
    for (int64_t row = 0; row < operand.elements() / length; ++row) {
      const std::span<Wide> values = rows.load(row);
      std::partial_sum(values.begin(), values.end(), values.begin(),
                       [&](Wide a, Wide b) { return compute(scan.op, a, b); });
      rows.store(result, row);
    }
  });
}

void run_sort(const Sort& sort, const Tensor& operand, const Tensor& result) {
  const int64_t length = operand.shape().back();
  const int64_t kept = result.shape().back();
  with_wide_type(operand.type(), [&]<class Wide>() {
    RowBuffer<Wide> rows(operand, length);
    std::vector<int64_t> positions(length);
    for (int64_t row = 0; row < operand.elements() / length; ++row) {
      const std::span<const Wide> values = rows.load(row);
      std::iota(positions.begin(), positions.end(), 0);
      std::partial_sort(positions.begin(), positions.begin() + kept, positions.end(), [&](int64_t i, int64_t j) {
        if (precedes(values[i], values[j])) return !sort.descending;
        return precedes(values[j], values[i]) ? sort.descending : i < j;
      });
      std::memcpy(element_address(result, row * kept), positions.data(), kept * sizeof(int64_t));
    }
  });
}

}  // namespace fusewright::prim
