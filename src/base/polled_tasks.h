#pragma once

#include <algorithm>
#include <atomic>
#include <functional>

#include "base/thread_pool.h"

namespace fusewright {

/// Calls `body(task, member)` for long tasks, handed out one by one. `member` is below `threads`. The calling thread
/// calls `poll` before each of its own, and an exception from either stops the others too.
inline void run_polled_tasks(size_t tasks, int threads, const std::function<void()>& poll,
                             const std::function<void(size_t task, int member)>& body) {
  const auto members = static_cast<int>(std::min<size_t>(threads, tasks));
  std::atomic<size_t> next = 0;
  Team(members).parallel_for(members, [&](int64_t, int member) {
    try {
      for (size_t task = next++; task < tasks; task = next++) {
        if (member == 0) poll();
        body(task, member);
      }
    } catch (...) {
      next = tasks;
      throw;
    }
  });
}

}  // namespace fusewright
