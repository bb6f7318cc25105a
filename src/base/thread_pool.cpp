#include "base/thread_pool.h"

#include <pthread.h>
#include <sched.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <exception>
#include <fstream>
#include <mutex>
#include <thread>
#include <utility>
#include <vector>

#include "base/numbers.h"

namespace fusewright {
namespace {

/// Long enough to bridge the gap between two calls of a busy caller, short enough that an idle process rests.
constexpr auto kSpinTime = std::chrono::microseconds(300);

void relax() {
#ifdef __x86_64__
  __builtin_ia32_pause();
#else
  asm volatile("yield");
#endif
}

/// Whether `done()` came true within the spin time.
template <class Done>
bool spin_until(const Done& done) {
  if (done()) return true;
  const auto deadline = std::chrono::steady_clock::now() + kSpinTime;
  do {
    for (int round = 0; round < 64; ++round) {
      if (done()) return true;
      relax();
    }
  } while (std::chrono::steady_clock::now() < deadline);
  return false;
}

/// The quota of cgroup v2 or v1 in whole CPUs; zero if there is none.
int64_t cgroup_cpus() {
  int64_t quota = 0;
  int64_t period = 0;
  if (!(std::ifstream("/sys/fs/cgroup/cpu.max") >> quota >> period)) {
    std::ifstream("/sys/fs/cgroup/cpu/cpu.cfs_quota_us") >> quota;
    std::ifstream("/sys/fs/cgroup/cpu/cpu.cfs_period_us") >> period;
  }
  return quota > 0 && period > 0 ? ceil_div(quota, period) : 0;
}

}  // namespace

/// The process's workers. One team at a time leads them.
class Team::Crew {
 public:
  static constexpr int kMaxMembers = 1024;

  /// The crew with `members - 1` workers ready, or null if another team leads it.
  static Crew* acquire(int members) {
    static const bool kForkHandled = pthread_atfork(nullptr, nullptr, [] { instance() = new Crew; }) == 0;
    Crew* const crew = instance();
    if (!kForkHandled || crew->led_.exchange(true, std::memory_order_acquire)) return nullptr;
    crew->members_ = std::min(members, kMaxMembers);
    for (; crew->started_ < crew->members_; ++crew->started_) std::thread(&Crew::serve, crew, crew->started_).detach();
    return crew;
  }

  void release() { led_.store(false, std::memory_order_release); }

  void run(int64_t tasks, const Job& job) {
    const auto sharers = static_cast<int>(std::min<int64_t>(members_, tasks));
    for (int member = sharers - 1; member >= 0; --member) {
      Seat& seat = seats_[member];
      seat.job = job;
      seat.tasks = tasks;
      seat.sharers = sharers;
      if (tasks > sharers) seat.next.store(Range{0, tasks}.part(member, sharers).begin, std::memory_order_relaxed);
    }
    for (int member = 1; member < sharers; ++member) {
      if (seats_[member].state.exchange(kInvited) == kAsleep) seats_[member].state.notify_one();
    }
    work(0, 0);
    for (int member = 1; member < sharers; ++member) {
      // A worker that has not begun is uninvited rather than waited for.
      std::atomic<int>& state = seats_[member].state;
      int expected = kInvited;
      if (state.load() == kInvited && state.compare_exchange_strong(expected, kIdle)) work(member, 0);
      while (!spin_until([&] { return state.load(std::memory_order_acquire) != kWorking; })) std::this_thread::yield();
    }
    if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
  }

 private:
  enum State : uint8_t { kIdle, kAsleep, kInvited, kWorking };

  struct alignas(2 * kCacheLine) Seat {
    std::atomic<int> state{kIdle};
    int sharers = 0;
    int64_t tasks = 0;
    std::atomic<int64_t> next{0};
    Job job{};
  };

  /// Never destroyed, since its detached workers outlive static destructors. A forked child starts a new one.
  static Crew*& instance() {
    static Crew* crew = new Crew;
    return crew;
  }

  /// With one task a seat nothing is left to help with, and no other seat's line is touched.
  void work(int own_seat, int member) {
    const Seat& own = seats_[own_seat];
    const Job job = own.job;
    const int64_t tasks = own.tasks;
    const int sharers = own.sharers;
    try {
      if (tasks == sharers) {
        job.call(job.body.data(), own_seat, member);
        return;
      }
      for (int turn = 0; turn < sharers; ++turn) {
        const int seat = (own_seat + turn) % sharers;
        const int64_t end = Range{0, tasks}.part(seat, sharers).end;
        std::atomic<int64_t>& next = seats_[seat].next;
        while (next.load(std::memory_order_relaxed) < end) {
          const int64_t task = next.fetch_add(1, std::memory_order_relaxed);
          if (task < end) job.call(job.body.data(), task, member);
        }
      }
    } catch (...) {
      const std::scoped_lock lock(failure_mutex_);
      if (!failure_) failure_ = std::current_exception();
    }
  }

  [[noreturn]] void serve(int member) {
    std::atomic<int>& state = seats_[member].state;
    while (true) {
      int expected = kIdle;
      if (!spin_until([&] { return state.load(std::memory_order_relaxed) == kInvited; }) &&
          state.compare_exchange_strong(expected, kAsleep)) {
        state.wait(kAsleep);
      }
      expected = kInvited;
      if (!state.compare_exchange_strong(expected, kWorking)) continue;
      work(member, member);
      state.store(kIdle, std::memory_order_release);
    }
  }

  std::vector<Seat> seats_ = std::vector<Seat>(kMaxMembers);
  int members_ = 1;
  int started_ = 1;
  std::atomic<bool> led_{false};
  std::mutex failure_mutex_;
  std::exception_ptr failure_;
};

int available_threads() {
  cpu_set_t allowed;
  const int64_t cpus =
      sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : std::thread::hardware_concurrency();
  const int64_t quota = cgroup_cpus();
  return static_cast<int>(std::max<int64_t>(1, quota > 0 ? std::min(cpus, quota) : cpus));
}

Team::Team(int threads) : crew_(threads > 1 ? Crew::acquire(threads) : nullptr) {}

Team::~Team() {
  if (crew_ != nullptr) crew_->release();
}

void Team::run(int64_t tasks, const Job& job) { crew_->run(tasks, job); }

}  // namespace fusewright
