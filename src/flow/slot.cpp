#include "flow/slot.h"

#include <fmt/format.h>

#include "fusewright/device.h"

namespace fusewright::flow {

Sequence Sequence::with(size_t position, SharedTensor item) const {
  const bool appends = position == size_ && size_ == storage_->size();
  Sequence longer = appends ? *this : Sequence({items().begin(), items().end()});
  longer.storage_->insert(longer.storage_->begin() + static_cast<ptrdiff_t>(position), std::move(item));
  ++longer.size_;
  return longer;
}

Sequence Sequence::without(size_t position) const {
  const bool is_last = position + 1 == size_;
  Sequence shorter = is_last ? *this : Sequence({items().begin(), items().end()});
  if (!is_last) shorter.storage_->erase(shorter.storage_->begin() + static_cast<ptrdiff_t>(position));
  --shorter.size_;
  return shorter;
}

Slot slot_of(Tensor tensor, Bits free_axes) {
  return {.tensor = std::make_shared<const Tensor>(std::move(tensor)), .free_axes = free_axes};
}

Slot slot_of(Sequence sequence, Bits free_axes) {
  return {.sequence = std::make_shared<const Sequence>(std::move(sequence)), .free_axes = free_axes};
}

SharedTensor on_device(Device device, SharedTensor tensor) {
  if (!tensor || tensor->device() == device) return tensor;
  return std::make_shared<const Tensor>(copy_to(device, *tensor));
}

Tensor copy_of(const Tensor& tensor) { return copy_to({}, tensor); }

std::string describe(const Tensor& tensor) {
  return fmt::format("{}[{}]", name_of(tensor.type()), fmt::join(tensor.shape(), ","));
}

}  // namespace fusewright::flow
