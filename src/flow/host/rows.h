#pragma once

#include "flow/host/host_op.h"

namespace fusewright::flow {

/// A dense tensor seen as rows along one axis. A row is `outer` pieces, each of `piece_bytes`.
struct Rows {
  std::byte* data;
  int64_t outer;
  int64_t count;
  int64_t piece_bytes;
};

Rows rows_along(const Tensor& tensor, size_t axis);
/// The tensor as one row of a tensor that has another axis at that place.
Rows as_row(const Tensor& tensor, size_t axis);
/// Copies `rows` of one to the other, whose rows are alike, from row `start` on.
void copy_rows(const Rows& from, Range rows, const Rows& to, int64_t start);

Shape with_axis(Shape shape, size_t axis, int64_t size);
Shape without_axis(Shape shape, size_t axis);

/// Hands out the rows of a tensor as tensors without that axis.
class Unstack {
 public:
  /// The axis may count from the end.
  Unstack(Slot whole, int64_t axis, OutputPool& pool);

  int64_t count() const { return rows_.count; }
  /// The memory of one is used for the next, if it was let go.
  Slot row(int64_t index);
  Slot row_of_zeros() const { return {.tensor = zeros(type_.element, type_.shape)}; }

 private:
  Slot whole_;
  size_t axis_;
  Rows rows_;
  TensorType type_;
  OutputPool* pool_;
  std::shared_ptr<Tensor> row_;
};

/// Joins tensors of one shape along a new axis, in time linear in their number.
class Stack {
 public:
  struct Layout {
    int64_t axis = 0;  ///< May count from the end.
    bool is_reversed = false;
  };

  /// `declared` gives the type and shape if no row does. With the default layout, `count` may be unknown, or more than
  /// are pushed; the other rows are then zero.
  Stack(const Port& declared, Layout layout, std::optional<int64_t> count, const HostCall& call)
      : declared_(&declared), layout_(layout), count_(count), call_(&call) {}

  /// Whether the declaration leaves the type or the rank open.
  bool is_undeclared() const { return !declared_->type || !declared_->shape; }
  /// Takes those from a row that is not pushed.
  void expect(const Slot& row);
  void push(const Slot& row);
  Slot finish();

 private:
  void begin(TensorType row);
  void make_room(int64_t rows);

  const Port* declared_;
  Layout layout_;
  std::optional<int64_t> count_;
  const HostCall* call_;
  std::optional<TensorType> row_type_;
  size_t axis_ = 0;
  Bits free_axes_ = 0;
  Tensor room_;
  Rows rows_{};
  int64_t pushed_ = 0;
};

}  // namespace fusewright::flow
