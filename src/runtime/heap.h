#pragma once

#include <cstddef>
#include <memory>
#include <vector>

#include "base/fork.h"
#include "runtime/free_list.h"

namespace fusewright::runtime {

/// Memory that several models take turns with, such as the graphs of a training step. What one releases stays resident
/// for the next, whatever its sizes, so the heap is as large as its fullest moment and no page faults twice.
class Heap : public std::enable_shared_from_this<Heap> {
 public:
  /// The process's, which lasts for as long as it has an owner or a block.
  static std::shared_ptr<Heap> shared();

  /// Aligned to a cache line. Any thread may release it. Throws `Error` if the system has no room.
  std::shared_ptr<std::byte> allocate(int64_t bytes);
  /// Returns to the system what is unused, after a moment that was fuller than later ones will be.
  void trim();

 private:
  void release_gaps() const;

  ForkSafeMutex mutex_;
  std::vector<std::shared_ptr<std::byte>> segments_;
  FreeList free_;  // Of addresses.
};

/// While it lives, the arenas of this thread's calls come from the heap.
class HeapScope {
 public:
  explicit HeapScope(Heap& heap);
  ~HeapScope();
  HeapScope(const HeapScope&) = delete;
  HeapScope& operator=(const HeapScope&) = delete;

  /// Null outside any.
  static Heap* current();

 private:
  Heap* outer_;
};

}  // namespace fusewright::runtime
