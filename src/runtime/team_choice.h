#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <mutex>

namespace fusewright::runtime {

/// Learns whether a short plan ends sooner on the calling thread alone than on a team. That changes while a program
/// runs: with how far apart its cores lie, and with whether the workers have gone to sleep between calls.
///
/// The team's time is taken now and then, and one thread's only at first and when it promises to be less. Calls may
/// overlap.
class TeamChoice {
 public:
  struct Turn {
    bool is_alone;
    bool is_timed;  ///< Whether to `report` it.
  };

  explicit TeamChoice(int threads) : threads_(threads) {}

  Turn next();
  void report(bool was_alone, double seconds);

 private:
  static constexpr int64_t kFirstUntimedCalls = 16;

  void conclude(bool was_alone, double seconds);

  int threads_;
  std::atomic<int64_t> untimed_calls_ = kFirstUntimedCalls;  // Until the next trial.
  std::atomic<bool> stays_alone_ = false;                    // Between trials.
  std::atomic<bool> tries_alone_ = false;

  std::mutex mutex_;  // For the rest. Nothing waits for it.
  std::array<double, 5> latest_{};
  int64_t trial_calls_ = 0;
  double trial_seconds_ = 0;
  int64_t longest_trial_ = 0;  // In calls.
  double team_seconds_ = 0;
  double alone_seconds_ = 0;
};

}  // namespace fusewright::runtime
