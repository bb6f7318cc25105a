#include "primitives/array.h"

#include <array>

namespace fusewright::prim {
namespace {

std::vector<Array::Axis> row_major_axes(const Shape& shape) {
  std::vector<Array::Axis> axes(shape.size());
  int64_t stride = 1;
  for (size_t axis = shape.size(); axis-- > 0;) {
    axes[axis] = {shape[axis], stride};
    stride *= shape[axis];
  }
  return axes;
}

}  // namespace

Array::Array(const Tensor& dense) : Array(dense, 0, row_major_axes(dense.shape())) {}

Array::Array(Tensor storage, int64_t start, std::vector<Axis> axes)
    : storage_(std::move(storage)), start_(start), axes_(std::move(axes)) {
  for (const Axis& axis : axes_) {
    if (axis.size == 1) continue;
    if (!merged_.empty() && merged_.back().stride == axis.size * axis.stride) {
      merged_.back() = {merged_.back().size * axis.size, axis.stride};
    } else {
      merged_.push_back(axis);
    }
  }
  if (merged_.empty()) merged_.push_back({1, 1});
}

Shape Array::shape() const {
  Shape shape(axes_.size());
  std::ranges::transform(axes_, shape.begin(), &Axis::size);
  return shape;
}

int64_t Array::elements() const {
  int64_t count = 1;
  for (const Axis& axis : merged_) count *= axis.size;
  return count;
}

Array Array::restrided(int64_t offset, std::vector<Axis> axes) const {
  return {storage_, start_ + offset, std::move(axes)};
}

Array Array::box(const Shape& starts, const Shape& shape) const {
  std::vector<Axis> axes = axes_;
  int64_t offset = 0;
  for (size_t axis = 0; axis < axes.size(); ++axis) {
    offset += starts[axis] * axes[axis].stride;
    axes[axis].size = shape[axis];
  }
  return restrided(offset, std::move(axes));
}

Tensor Array::dense(DType type, Shape shape, Team& team) const {
  if (type == storage_.type() && merged_.size() == 1 && merged_.front().stride == 1) {
    return {type, std::move(shape), address(0), std::make_shared<Tensor>(storage_)};
  }
  Tensor result(type, std::move(shape));
  copy(*this, Array(result), team);
  return result;
}

int64_t Array::offset_of(int64_t element) const {
  int64_t offset = 0;
  for (size_t axis = merged_.size() - 1; axis > 0; --axis) {
    offset += element % merged_[axis].size * merged_[axis].stride;
    element /= merged_[axis].size;
  }
  return offset + element * merged_.front().stride;
}

void copy(const Array& from, const Array& to, Team& team) {
  with_wide_type(from.type(), [&]<class Wide>() {
    for_each_chunk(team, from.elements(), kChunk, [&](Range chunk) {
      std::array<Wide, kChunk> buffer;
      const std::span<Wide> values(buffer.data(), chunk.size());
      from.read(chunk.begin, values);
      to.write(chunk.begin, values);
    });
  });
}

}  // namespace fusewright::prim
