#include "base/thread_pool.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <deque>
#include <thread>
#include <vector>

namespace fusewright {
namespace {

constexpr int kThreads = 3;

void expect_each_task_once(Team& team, int64_t tasks) {
  std::vector<int> calls(tasks);
  std::array<std::atomic<int>, kThreads> running{};
  team.parallel_for(tasks, [&](int64_t task, int member) {
    EXPECT_EQ(++running.at(member), 1);
    ++calls[task];
    --running.at(member);
  });
  EXPECT_THAT(calls, testing::Each(1));
}

/// Two tasks that each wait for the other can only both finish on two threads.
bool runs_two_at_once(Team& team) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(20);
  std::atomic<int> arrived = 0;
  team.parallel_for(2, [&](int64_t, int) {
    ++arrived;
    while (arrived < 2 && std::chrono::steady_clock::now() < deadline) std::this_thread::yield();
  });
  return std::chrono::steady_clock::now() < deadline;
}

TEST(Team, RunsEachTaskOnce) {
  Team team(kThreads);
  for (int64_t tasks = 0; tasks < 300; ++tasks) expect_each_task_once(team, tasks);
}

TEST(Team, WakesWorkersThatHaveGoneToSleep) {
  Team team(2);
  EXPECT_TRUE(runs_two_at_once(team));
  std::this_thread::sleep_for(std::chrono::milliseconds(20));
  EXPECT_TRUE(runs_two_at_once(team));
}

TEST(Team, RethrowsAndStaysUsable) {
  Team team(kThreads);
  const auto throw_at_70 = [](int64_t task, int) {
    if (task == 70) throw std::runtime_error("task 70");
  };
  EXPECT_THROW(team.parallel_for(100, throw_at_70), std::runtime_error);
  expect_each_task_once(team, 100);
}

TEST(Team, GivesItsWorkersUpWhileEveryCpuHasATeam) {
  Team team(2);
  EXPECT_TRUE(runs_two_at_once(team));
  std::deque<Team> others;
  for (int cpu = 0; cpu < available_threads(); ++cpu) others.emplace_back(2);
  std::vector<int> members;
  team.parallel_for(4, [&](int64_t, int member) { members.push_back(member); });
  EXPECT_THAT(members, testing::ElementsAre(0, 0, 0, 0));
  others.clear();
  EXPECT_TRUE(runs_two_at_once(team));
}

TEST(Team, SharesTheWorkersWithAnother) {
  const int threads = std::max(4, available_threads());
  Team first(threads);
  EXPECT_TRUE(runs_two_at_once(first));
  Team second(threads);
  EXPECT_TRUE(runs_two_at_once(first));
  EXPECT_TRUE(runs_two_at_once(second));
}

TEST(Team, ServesSeveralCallers) {
  const auto call_often = [] {
    for (int round = 0; round < 200; ++round) {
      Team team(kThreads);
      expect_each_task_once(team, 17);
    }
  };
  const std::jthread other(call_often);
  call_often();
}

}  // namespace
}  // namespace fusewright
