#include "runtime/team_choice.h"

#include <algorithm>
#include <utility>

namespace fusewright::runtime {
namespace {

/// The time of a call on all its threads together. Beyond it, trying one thread would hold a caller up too long.
constexpr double kMostThreadSeconds = 2.5e-3;
/// Long enough for workers to wake and for caches to fill. The last calls count.
constexpr double kTrialSeconds = 400e-6;
/// Untimed calls for each timed one. A trial of the team costs nothing while the team is in use.
constexpr int64_t kRestWithTeam = 4;
constexpr int64_t kRestAlone = 32;
constexpr double kLeastGain = 1.1;

}  // namespace

TeamChoice::Turn TeamChoice::next() {
  if (threads_ == 1) return {.is_alone = true, .is_timed = false};
  const bool is_timed = untimed_calls_.fetch_sub(1, std::memory_order_relaxed) <= 0;
  return {is_timed ? tries_alone_ : stays_alone_, is_timed};
}

void TeamChoice::report(bool was_alone, double seconds) {
  const std::unique_lock lock(mutex_, std::try_to_lock);
  if (!lock || was_alone != tries_alone_) return;
  latest_[trial_calls_++ % latest_.size()] = seconds;
  trial_seconds_ += seconds;
  if (trial_calls_ < std::ssize(latest_) || trial_seconds_ < kTrialSeconds) return;
  longest_trial_ = std::max(longest_trial_, std::exchange(trial_calls_, 0));
  trial_seconds_ = 0;
  std::ranges::sort(latest_);
  conclude(was_alone, latest_[latest_.size() / 2]);
}

void TeamChoice::conclude(bool was_alone, double seconds) {
  (was_alone ? alone_seconds_ : team_seconds_) = seconds;
  const bool favours_one = alone_seconds_ * kLeastGain < team_seconds_ && team_seconds_ * threads_ < kMostThreadSeconds;
  tries_alone_ = favours_one && !was_alone;
  if (tries_alone_) return;
  stays_alone_ = favours_one;
  untimed_calls_ = (favours_one ? kRestAlone : kRestWithTeam) * longest_trial_;
}

}  // namespace fusewright::runtime
