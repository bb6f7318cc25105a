#pragma once

#include <algorithm>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "fusewright/tensor.h"

/// Runs a graph as a series of compiled stages, with steps on the host between them.
namespace fusewright::flow {

/// Never changed once it is shared. One that owns nothing points to an input of the caller's.
using SharedTensor = std::shared_ptr<const Tensor>;

/// A set of axes or elements, by number. The last bit stands for all from there on.
using Bits = uint64_t;
constexpr Bits kAllBits = ~Bits{0};
constexpr Bits bit(size_t number) { return Bits{1} << std::min<size_t>(number, 63); }
/// The axes of a tensor after one, which is not among them, is put in at `axis`; and after that one is taken out.
constexpr Bits with_axis(Bits axes, size_t axis) { return (axes & (bit(axis) - 1)) | (axes & ~(bit(axis) - 1)) << 1; }
constexpr Bits without_axis(Bits axes, size_t axis) {
  return (axes & (bit(axis) - 1)) | (axes >> 1 & ~(bit(axis) - 1));
}

/// An immutable list of tensors, for one thread. Lists share their storage, so appending takes constant time.
class Sequence {
 public:
  explicit Sequence(std::vector<SharedTensor> items)
      : storage_(std::make_shared<std::vector<SharedTensor>>(std::move(items))), size_(storage_->size()) {}

  std::span<const SharedTensor> items() const { return std::span(*storage_).first(size_); }
  Sequence with(size_t position, SharedTensor item) const;
  Sequence without(size_t position) const;

 private:
  std::shared_ptr<std::vector<SharedTensor>> storage_;
  size_t size_;
};

/// A value between stages: a tensor, a sequence, or neither, as for an empty optional or an input that was not fed.
struct Slot {
  SharedTensor tensor;
  std::shared_ptr<const Sequence> sequence;

  // Hints for compiling what reads it, which never change a result.
  /// The axes, of the tensor or the sequence's items, and the elements, that are likely to differ another time.
  Bits free_axes = 0;
  Bits free_elements = kAllBits;
  /// Whether the elements follow from sizes, and so are likely to become sizes again.
  bool holds_sizes = false;
};

Slot slot_of(Tensor tensor, Bits free_axes = 0);
Slot slot_of(Sequence sequence, Bits free_axes);
/// The tensor must outlive the result.
inline SharedTensor borrow(const Tensor& tensor) { return {SharedTensor(), &tensor}; }
/// The tensor itself if it lies there, and otherwise a copy that does.
SharedTensor on_device(Device device, SharedTensor tensor);
/// A tensor on the CPU with elements of its own, aligned whatever the original's are.
Tensor copy_of(const Tensor& tensor);
/// Such as "float32[1,128]".
std::string describe(const Tensor& tensor);

}  // namespace fusewright::flow
