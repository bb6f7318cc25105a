#include "metrics/view.h"

#include <algorithm>
#include <cstring>

namespace fusewright {
namespace {

std::vector<View::Axis> row_major_axes(const Shape& shape) {
  std::vector<View::Axis> axes(shape.size());
  int64_t stride = 1;
  for (size_t axis = shape.size(); axis-- > 0; stride *= shape[axis]) axes[axis] = {shape[axis], stride};
  return axes;
}

template <size_t kBytes>
void copy_run(const std::byte* source, int64_t stride, int64_t count, std::byte* target) {
  if (stride == 1) {
    std::memcpy(target, source, count * kBytes);
    return;
  }
#pragma GCC unroll 8
  for (int64_t i = 0; i < count; ++i) std::memcpy(target + i * kBytes, source + i * stride * kBytes, kBytes);
}

}  // namespace

View::View(const Tensor& tensor) : View(tensor, row_major_axes(tensor.shape())) {}

View::View(Tensor storage, std::vector<Axis> axes) : storage_(std::move(storage)), axes_(std::move(axes)) {
  elements_ = count_elements(shape());
  for (const Axis& axis : axes_) {
    if (axis.size == 1) continue;
    if (!runs_.empty() && runs_.back().block == 1 && axis.block == 1 &&
        runs_.back().stride == axis.size * axis.stride) {
      runs_.back() = {runs_.back().size * axis.size, axis.stride};
    } else {
      runs_.push_back(axis);
    }
  }
  if (elements_ <= 1) runs_ = {{elements_, 1}};
}

Shape View::shape() const {
  Shape shape(axes_.size());
  std::ranges::transform(axes_, shape.begin(), &Axis::size);
  return shape;
}

template <size_t kBytes>
void View::gather(Range range, std::byte* target) const {
  const Axis& last = runs_.back();
  const bool blocked = last.block > 1;
  for (int64_t position = range.begin; position < range.end;) {
    const auto* row = static_cast<const std::byte*>(storage_.data());
    int64_t rest = position / last.size;
    for (size_t axis = runs_.size() - 1; axis-- > 0; rest /= runs_[axis].size) {
      row += runs_[axis].offset(rest % runs_[axis].size) * kBytes;
    }
    int64_t column = position % last.size;
    const int64_t end = std::min(last.size, column + range.end - position);
    position += end - column;
    while (column < end) {
      const int64_t count = blocked ? std::min(end - column, last.block - column % last.block) : end - column;
      copy_run<kBytes>(row + last.offset(column) * kBytes, blocked ? last.inner_stride : last.stride, count, target);
      target += count * kBytes;
      column += count;
    }
  }
}

const std::byte* View::read(Range range, std::byte* scratch) const {
  const size_t size = size_of(type());
  if (is_dense()) return static_cast<const std::byte*>(storage_.data()) + range.begin * size;
  if (size == 1) gather<1>(range, scratch);
  if (size == 2) gather<2>(range, scratch);
  if (size == 4) gather<4>(range, scratch);
  if (size == 8) gather<8>(range, scratch);
  if (size == 16) gather<16>(range, scratch);
  return scratch;
}

Tensor View::dense() const {
  if (is_dense()) return {type(), shape(), storage_.data(), std::make_shared<Tensor>(storage_)};
  Tensor copy(type(), shape());
  read({0, elements_}, static_cast<std::byte*>(copy.data()));
  return copy;
}

}  // namespace fusewright
