#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "base/fork.h"

namespace fusewright::runtime {

/// Working memory for the calls of one model: as many arenas as calls have overlapped, each as large as its largest.
class ArenaPool {
  struct Arena {
    std::shared_ptr<std::byte> memory;
    int64_t bytes = 0;
  };

 public:
  /// An arena of at least `bytes`, for as long as the loan lives. In a `HeapScope`, it comes from that heap.
  class Loan {
   public:
    Loan(ArenaPool& pool, int64_t bytes);
    ~Loan();
    Loan(const Loan&) = delete;
    Loan& operator=(const Loan&) = delete;

    std::byte* data() const { return arena_.memory.get(); }

   private:
    ArenaPool* pool_;  // Null for memory of a heap.
    Arena arena_;
  };

 private:
  ForkSafeMutex mutex_;
  std::vector<Arena> idle_;
};

}  // namespace fusewright::runtime
