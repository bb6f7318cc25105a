#include "runtime/arena_pool.h"

#include "base/memory.h"

namespace fusewright::runtime {

ArenaPool::Loan::Loan(ArenaPool& pool, int64_t bytes) : pool_(pool) {
  if (const std::scoped_lock lock(pool.mutex_); !pool.idle_.empty()) {
    arena_ = std::move(pool.idle_.back());
    pool.idle_.pop_back();
  }
  if (arena_.bytes >= bytes) return;
  // Pages count only once touched, so spare room is free, and it saves slowly growing sizes a new arena on each call.
  arena_.memory.reset();
  arena_ = {allocate(2 * bytes), 2 * bytes};
}

ArenaPool::Loan::~Loan() {
  const std::scoped_lock lock(pool_.mutex_);
  pool_.idle_.push_back(std::move(arena_));
}

}  // namespace fusewright::runtime
