#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "base/thread_pool.h"
#include "primitives/elements.h"

namespace fusewright::prim {

/// The interpreter's value: a strided view of a tensor's elements, which it keeps alive. Elements are numbered in
/// row-major order, and are read and written in runs, as a wide type.
class Array {
 public:
  struct Axis {
    int64_t size;
    int64_t stride;  ///< In elements; may be zero or negative.
  };

  Array() = default;
  explicit Array(const Tensor& dense);

  /// The type that the elements are stored in.
  DType type() const { return storage_.type(); }
  const std::vector<Axis>& axes() const { return axes_; }
  Shape shape() const;
  int64_t elements() const;

  /// Another view of the same storage, whose first element lies `offset` elements from this one's.
  Array restrided(int64_t offset, std::vector<Axis> axes) const;
  /// The part of this shape whose first element is at `starts`.
  Array box(const Shape& starts, const Shape& shape) const;
  /// The elements in row-major order as `type`, under a shape with as many. Copies them only if it must.
  Tensor dense(DType type, Shape shape, Team& team) const;

  /// The element `offset` elements of storage from the first one.
  std::byte* address(int64_t offset) const { return element_address(storage_, start_ + offset); }

  /// Calls `visit(offset, stride, done, length)` for each evenly spaced run within these elements, `done` of which
  /// come before it.
  template <class Visit>
  void for_each_run(Range elements, const Visit& visit) const {
    const Axis inner = merged_.back();
    for (int64_t element = elements.begin; element < elements.end;) {
      const int64_t length = std::min(inner.size - element % inner.size, elements.end - element);
      visit(offset_of(element), inner.stride, element - elements.begin, length);
      element += length;
    }
  }

  template <class Wide>
  void read(int64_t first, std::span<Wide> values) const {
    for_each_run({first, first + std::ssize(values)},
                 [&](int64_t offset, int64_t stride, int64_t done, int64_t length) {
                   load_elements<Wide>(type(), address(offset), stride, values.subspan(done, length));
                 });
  }

  template <class Wide>
  void write(int64_t first, std::span<Wide> values) const {
    for_each_run({first, first + std::ssize(values)},
                 [&](int64_t offset, int64_t stride, int64_t done, int64_t length) {
                   store_elements<Wide>(type(), address(offset), stride, values.subspan(done, length));
                 });
  }

 private:
  Array(Tensor storage, int64_t start, std::vector<Axis> axes);
  int64_t offset_of(int64_t element) const;

  Tensor storage_;
  int64_t start_ = 0;
  std::vector<Axis> axes_;
  std::vector<Axis> merged_;  // The same elements on as few axes as can be, but at least one.
};

/// The most elements that a kernel holds on its stack, for each operand.
constexpr int64_t kChunk = 1024;

/// Cuts [0, count) into ranges of at most `length`, and calls `body` on each, in parallel.
template <class Body>
void for_each_chunk(Team& team, int64_t count, int64_t length, const Body& body) {
  team.parallel_for(ceil_div(count, length),
                    [&](int64_t task, int) { body(Range{task * length, std::min(count, (task + 1) * length)}); });
}

/// Casts each element of `from` into `to`, which has as many.
void copy(const Array& from, const Array& to, Team& team);

}  // namespace fusewright::prim
