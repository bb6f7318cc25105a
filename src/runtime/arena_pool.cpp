#include "runtime/arena_pool.h"

#include <algorithm>

#include "base/memory.h"
#include "runtime/heap.h"

namespace fusewright::runtime {
namespace {

constexpr int64_t kMostSpareBytes = int64_t{1} << 30;

}  // namespace

ArenaPool::Loan::Loan(ArenaPool& pool, int64_t bytes) : pool_(HeapScope::current() == nullptr ? &pool : nullptr) {
  if (pool_ == nullptr) {
    arena_ = {HeapScope::current()->allocate(bytes), bytes};
    return;
  }
  if (const std::scoped_lock lock(pool.mutex_); !pool.idle_.empty()) {
    arena_ = std::move(pool.idle_.back());
    pool.idle_.pop_back();
  }
  if (arena_.bytes >= bytes) return;
  // Pages count only once touched, so spare room is free, and it saves slowly growing sizes a new arena on each call.
  arena_.memory.reset();
  const int64_t with_spare = bytes + std::min(bytes, kMostSpareBytes);
  arena_ = {allocate(with_spare), with_spare};
}

ArenaPool::Loan::~Loan() {
  if (pool_ == nullptr) return;
  const std::scoped_lock lock(pool_->mutex_);
  pool_->idle_.push_back(std::move(arena_));
}

}  // namespace fusewright::runtime
