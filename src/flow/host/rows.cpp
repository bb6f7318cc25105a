#include "flow/host/rows.h"

#include <cstring>
#include <numeric>

namespace fusewright::flow {
namespace {

int64_t product_of(std::span<const int64_t> sizes) {
  return std::reduce(sizes.begin(), sizes.end(), int64_t{1}, std::multiplies());
}

/// Pieces of a size known to the compiler are plain loads and stores.
template <size_t kBytes>
void copy_pieces(const std::byte* from, int64_t from_step, std::byte* to, int64_t to_step, int64_t count,
                 size_t bytes = kBytes) {
  for (int64_t piece = 0; piece < count; ++piece)
    std::memcpy(to + piece * to_step, from + piece * from_step, kBytes != 0 ? kBytes : bytes);
}

TensorType declared_type(const Port& port) {
  if (!port.type) fail("scan output '{}' declares no type, and there is no iteration to show it", port.name);
  TensorType type{*port.type};
  if (!port.shape) return type;
  for (const DeclaredAxis& axis : *port.shape) type.shape.push_back(axis.size.value_or(0));
  return type;
}

}  // namespace

Rows rows_along(const Tensor& tensor, size_t axis) {
  const std::span<const int64_t> shape = tensor.shape();
  return {static_cast<std::byte*>(tensor.data()), product_of(shape.first(axis)), shape[axis],
          product_of(shape.subspan(axis + 1)) * static_cast<int64_t>(size_of(tensor.type()))};
}

Rows as_row(const Tensor& tensor, size_t axis) {
  const std::span<const int64_t> shape = tensor.shape();
  return {static_cast<std::byte*>(tensor.data()), product_of(shape.first(axis)), 1,
          product_of(shape.subspan(axis)) * static_cast<int64_t>(size_of(tensor.type()))};
}

void copy_rows(const Rows& from, Range rows, const Rows& to, int64_t start) {
  const int64_t piece = from.piece_bytes;
  const int64_t bytes = rows.size() * piece;
  if (bytes == 0 || from.outer == 0) return;
  const auto copy = bytes == 4 ? copy_pieces<4> : bytes == 8 ? copy_pieces<8> : copy_pieces<0>;
  copy(from.data + rows.begin * piece, from.count * piece, to.data + start * piece, to.count * piece, from.outer,
       bytes);
}

Shape with_axis(Shape shape, size_t axis, int64_t size) {
  shape.insert(shape.begin() + static_cast<ptrdiff_t>(axis), size);
  return shape;
}

Shape without_axis(Shape shape, size_t axis) {
  shape.erase(shape.begin() + static_cast<ptrdiff_t>(axis));
  return shape;
}

Unstack::Unstack(Slot whole, int64_t axis, OutputPool& pool)
    : whole_(std::move(whole)),
      axis_(checked_axis(axis, static_cast<int>(tensor_in(whole_, "a scanned input").shape().size()))),
      rows_(rows_along(*whole_.tensor, axis_)),
      type_{whole_.tensor->type(), without_axis(whole_.tensor->shape(), axis_)},
      pool_(&pool) {}

Slot Unstack::row(int64_t index) {
  renew(row_, type_, *pool_);
  copy_rows(rows_, {index, index + 1}, {static_cast<std::byte*>(row_->data()), rows_.outer, 1, rows_.piece_bytes}, 0);
  return {.tensor = row_, .free_axes = without_axis(whole_.free_axes, axis_)};
}

void Stack::begin(TensorType row) {
  axis_ = checked_axis(layout_.axis, static_cast<int>(row.shape.size()) + 1);
  row_type_ = std::move(row);
  make_room(count_.value_or(1));
}

void Stack::make_room(int64_t rows) {
  Tensor room = call_->allocate(row_type_->element, with_axis(row_type_->shape, axis_, rows));
  const Rows larger = rows_along(room, axis_);
  copy_rows(rows_, {0, pushed_}, larger, 0);
  room_ = std::move(room);
  rows_ = larger;
}

void Stack::expect(const Slot& row) {
  const Tensor& tensor = tensor_in(row, "a scan output");
  begin({tensor.type(), tensor.shape()});
}

void Stack::push(const Slot& row) {
  const Tensor& tensor = tensor_in(row, "a scan output");
  if (!tensor.device().is_cpu()) {
    push({.tensor = on_device({}, row.tensor), .free_axes = row.free_axes});
    return;
  }
  if (!row_type_) begin({tensor.type(), tensor.shape()});
  if (tensor.type() != row_type_->element || tensor.shape() != row_type_->shape) {
    fail("scan output '{}' is {} in iteration {}, but was {}[{}] before", declared_->name, describe(tensor), pushed_,
         name_of(row_type_->element), fmt::join(row_type_->shape, ","));
  }
  if (pushed_ == rows_.count) make_room(2 * pushed_);
  const Rows one{static_cast<std::byte*>(tensor.data()), rows_.outer, 1, rows_.piece_bytes};
  copy_rows(one, {0, 1}, rows_, layout_.is_reversed ? rows_.count - 1 - pushed_ : pushed_);
  free_axes_ |= row.free_axes;
  ++pushed_;
}

Slot Stack::finish() {
  if (!row_type_) {
    if (!declared_->shape) layout_.axis = 0;
    begin(declared_type(*declared_));
  }
  const Bits free_axes = with_axis(free_axes_, axis_) | bit(axis_);
  if (count_) {
    std::memset(rows_.data + pushed_ * rows_.piece_bytes, 0, (*count_ - pushed_) * rows_.piece_bytes);
    return slot_of(std::move(room_), free_axes);
  }
  const auto owner = std::make_shared<const Tensor>(std::move(room_));
  return slot_of({owner->type(), with_axis(row_type_->shape, 0, pushed_), owner->data(), owner}, free_axes);
}

}  // namespace fusewright::flow
