#include "runtime/heap.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "base/memory.h"

namespace fusewright::runtime {
namespace {

/// Pages count only once touched, so a large segment costs nothing, and few gaps end at its borders.
constexpr int64_t kLeastSegmentBytes = int64_t{1} << 30;

thread_local Heap* current_heap = nullptr;

}  // namespace

std::shared_ptr<Heap> Heap::shared() {
  static ForkSafeMutex mutex;
  static std::weak_ptr<Heap> latest;
  const std::scoped_lock lock(mutex);
  std::shared_ptr<Heap> heap = latest.lock();
  if (!heap) latest = heap = std::make_shared<Heap>();
  return heap;
}

std::shared_ptr<std::byte> Heap::allocate(int64_t bytes) {
  bytes = round_up(std::max<int64_t>(bytes, 1), kCacheLine);
  std::optional<int64_t> begin;
  for (const std::scoped_lock lock(mutex_); !(begin = free_.take_from_gap(bytes));) {
    release_gaps();  // Or blocks that keep growing would each leave theirs behind.
    const int64_t size = std::max(bytes, kLeastSegmentBytes);
    const auto start = std::bit_cast<int64_t>(segments_.emplace_back(fusewright::allocate(size)).get());
    free_.give_back({start, start + size});
  }
  return {std::bit_cast<std::byte*>(*begin), [heap = shared_from_this(), block = Range{*begin, *begin + bytes}](void*) {
            const std::scoped_lock lock(heap->mutex_);
            heap->free_.give_back(block);
          }};
}

void Heap::trim() {
  const std::scoped_lock lock(mutex_);
  release_gaps();
}

void Heap::release_gaps() const {
  for (const auto& [begin, end] : free_.gaps()) discard_pages(std::bit_cast<void*>(begin), end - begin);
}

HeapScope::HeapScope(Heap& heap) : outer_(std::exchange(current_heap, &heap)) {}

HeapScope::~HeapScope() { current_heap = outer_; }

Heap* HeapScope::current() { return current_heap; }

}  // namespace fusewright::runtime
