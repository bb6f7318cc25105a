#include "runtime/team_choice.h"

#include <gtest/gtest.h>

namespace fusewright::runtime {
namespace {

constexpr int kCalls = 20'000;

/// The share of some calls that run alone, where a call takes these microseconds. A team's are slow until it wakes.
double share_alone(TeamChoice& choice, double alone, double team) {
  int count = 0;
  double awake = 0;
  for (int call = 0; call < kCalls; ++call) {
    const auto [is_alone, is_timed] = choice.next();
    const double time = is_alone ? alone : awake < 100 ? alone + team : team;
    awake = is_alone ? 0 : awake + time;
    if (is_timed) choice.report(is_alone, time * 1e-6);
    count += is_alone ? 1 : 0;
  }
  return static_cast<double>(count) / kCalls;
}

TEST(TeamChoice, FollowsWhicheverIsFaster) {
  TeamChoice choice(2);
  EXPECT_LT(share_alone(choice, 12, 8), 0.01);
  EXPECT_EQ(share_alone(choice, 12, 8), 0);
  EXPECT_GT(share_alone(choice, 12, 30), 0.85);
  EXPECT_LT(share_alone(choice, 12, 8), 0.1);
}

TEST(TeamChoice, KeepsTheTeamWhenTheWholeMachineSlowsDown) {
  TeamChoice choice(2);
  share_alone(choice, 12, 8);
  EXPECT_LT(share_alone(choice, 36, 24), 0.01);
}

TEST(TeamChoice, NeverRunsALongCallAlone) {
  TeamChoice of_two(2);
  TeamChoice of_many(64);
  EXPECT_EQ(share_alone(of_two, 1500, 2000), 0);
  EXPECT_EQ(share_alone(of_many, 3000, 100), 0);
}

}  // namespace
}  // namespace fusewright::runtime
