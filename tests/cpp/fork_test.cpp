#include "base/fork.h"

#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <thread>

#include "base/thread_pool.h"

namespace fusewright {
namespace {

/// Whether `body()` returns true in a forked child, without hanging there.
template <class Body>
bool holds_in_child(const Body& body) {
  const pid_t child = fork();
  if (child == 0) {
    alarm(20);
    _exit(body() ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  return status == 0;
}

/// Forks while another thread keeps changing a value under what `hold()` returns.
template <class Hold>
void expect_no_half_change(const Hold& hold) {
  std::atomic<bool> changing = false;
  const std::jthread other([&](const std::stop_token& stop) {
    while (!stop.stop_requested()) {
      const auto held = hold();
      changing = true;
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
      changing = false;
    }
  });
  for (int round = 0; round < 10; ++round) {
    while (!changing) std::this_thread::yield();
    EXPECT_TRUE(holds_in_child([&] {
      const auto held = hold();
      return !changing;
    }));
  }
}

TEST(Fork, WaitsForAGuard) {
  expect_no_half_change([] { return ForkGuard(); });
}

TEST(Fork, WaitsForAMutex) {
  ForkSafeMutex mutex;
  expect_no_half_change([&] { return std::scoped_lock(mutex); });
}

TEST(Fork, DoesNotWaitForItsOwnThread) {
  const ForkGuard guard;
  const int64_t before = fork_count();
  EXPECT_TRUE(holds_in_child([&] { return fork_count() == before + 1; }));
  EXPECT_EQ(fork_count(), before);
}

TEST(Fork, LeavesTheChildAPoolOfItsOwn) {
  const auto two_tasks_meet = [] {
    std::atomic<int> arrived = 0;
    Team(2).parallel_for(2, [&](int64_t, int) {
      ++arrived;
      while (arrived < 2) std::this_thread::yield();
    });
    return arrived == 2;
  };
  EXPECT_TRUE(two_tasks_meet());
  EXPECT_TRUE(holds_in_child(two_tasks_meet));
}

}  // namespace
}  // namespace fusewright
