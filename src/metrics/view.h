#pragma once

#include <vector>

#include "base/numbers.h"
#include "fusewright/tensor.h"

namespace fusewright {

/// A tensor's elements in another order, or without their padding. Nothing is copied until it is read.
class View {
 public:
  /// Index `i` lies `i / block * stride + i % block * inner_stride` elements into the storage.
  struct Axis {
    int64_t size;
    int64_t stride;
    int64_t block = 1;
    int64_t inner_stride = 0;

    int64_t offset(int64_t index) const { return index / block * stride + index % block * inner_stride; }
  };

  /// The tensor as it is. It may lie at any alignment.
  View(const Tensor& tensor = {});
  /// Every index must lie inside the storage.
  View(Tensor storage, std::vector<Axis> axes);

  DType type() const { return storage_.type(); }
  Shape shape() const;
  int64_t elements() const { return elements_; }
  bool is_dense() const { return runs_.size() == 1 && runs_[0].block == 1 && runs_[0].stride == 1; }
  const std::vector<Axis>& axes() const { return axes_; }
  View with_axes(std::vector<Axis> axes) const { return {storage_, std::move(axes)}; }

  /// Some elements, by their row-major positions: in place if they are adjacent, or else gathered into `scratch`.
  const std::byte* read(Range range, std::byte* scratch) const;
  /// A dense tensor, which shares the storage if it can.
  Tensor dense() const;

 private:
  template <size_t kBytes>
  void gather(Range range, std::byte* target) const;

  Tensor storage_;
  std::vector<Axis> axes_;
  std::vector<Axis> runs_;  ///< The axes, with those that continue one another joined. Never empty.
  int64_t elements_ = 0;
};

}  // namespace fusewright
