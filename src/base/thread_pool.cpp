#include "base/thread_pool.h"

#include <pthread.h>
#include <sched.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <deque>
#include <exception>
#include <fstream>
#include <mutex>
#include <system_error>
#include <thread>
#include <utility>
#include <vector>

#include "base/fork.h"
#include "base/numbers.h"
#include "base/openmp.h"
#include "base/other_pool.h"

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

/// Whether `done()` came true within the spin time, and while `worthwhile()`.
template <class Done, class Worthwhile>
bool spin_until(const Done& done, const Worthwhile& worthwhile) {
  if (done()) return true;
  const auto deadline = std::chrono::steady_clock::now() + kSpinTime;
  do {
    for (int round = 0; round < 64; ++round) {
      if (done()) return true;
      relax();
    }
  } while (std::chrono::steady_clock::now() < deadline && worthwhile());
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

/// One member's part in a job. All of it is in the cache line that wakes the member.
struct alignas(2 * kCacheLine) Seat {
  enum State : uint8_t { kIdle, kAsleep, kInvited, kWorking };

  std::atomic<int> state{kIdle};
  int16_t member = 0;
  int16_t sharers = 0;
  int64_t tasks = 0;
  std::atomic<int64_t> next{0};
  Team::Job job{};
  Team::Crew* crew = nullptr;
};

struct Worker {
  Seat seat;
  std::atomic<bool> lent{false};
};

/// The process's workers, and the count of the threads that compete for its CPUs.
class Pool {
 public:
  /// Never destroyed, since its detached workers outlive static destructors. A forked child starts a new one.
  static Pool& instance() {
    static std::atomic<Pool*> current = nullptr;
    Pool* pool = current.load(std::memory_order_acquire);
    if (pool != nullptr && pool->forks_ == fork_count()) return *pool;
    auto fresh = std::make_unique<Pool>();
    return current.compare_exchange_strong(pool, fresh.get()) ? *fresh.release() : *pool;
  }

  void add_team() { teams_.fetch_add(1, std::memory_order_relaxed); }
  void remove_team() { teams_.fetch_sub(1, std::memory_order_relaxed); }

  void count_other_pools(int change) { other_pools_.fetch_add(change, std::memory_order_relaxed); }

  /// How many workers a team that wants `threads` members, and has `held` workers, should have now.
  int share(int threads, int held) const {
    const int cpus = std::max(cpus_, threads);
    const int teams = teams_.load(std::memory_order_relaxed);
    const int free = std::max(0, cpus - teams - lent_.load(std::memory_order_relaxed));
    return std::clamp(cpus / teams - 1, 0, std::min(threads - 1, held + free));
  }

  /// Makes `held` that many, or fewer if the system has no more threads to give. The last to come back is the first
  /// to be lent, so that a caller meets the same workers in the same order.
  void resize(std::vector<Worker*>& held, size_t count) {
    const std::scoped_lock lock(mutex_);
    while (held.size() > count) hand_over(held, idle_, false);
    while (held.size() < count && (!idle_.empty() || start_worker())) hand_over(idle_, held, true);
  }

 private:
  void hand_over(std::vector<Worker*>& from, std::vector<Worker*>& to, bool lent) {
    to.push_back(from.back());
    from.pop_back();
    to.back()->lent.store(lent, std::memory_order_relaxed);
    lent_.fetch_add(lent ? 1 : -1, std::memory_order_relaxed);
  }

  bool start_worker() {
    Worker& worker = workers_.emplace_back();
    try {
      std::thread(&Pool::serve, this, std::ref(worker)).detach();
    } catch (const std::system_error&) {
      workers_.pop_back();
      return false;
    }
    idle_.push_back(&worker);
    return true;
  }

  /// A worker that belongs to no team spins only on a CPU that several teams have left free.
  bool may_spin(const Worker& worker) const {
    if (worker.lent.load(std::memory_order_relaxed)) return true;
    if (other_pools_.load(std::memory_order_relaxed) > 0) return false;
    const int teams = teams_.load(std::memory_order_relaxed);
    return teams <= 1 || teams + lent_.load(std::memory_order_relaxed) < cpus_;
  }

  [[noreturn]] void serve(Worker& worker) const;

  const int64_t forks_ = fork_count();
  const int cpus_ = available_threads();
  alignas(kCacheLine) std::atomic<int> teams_{0};
  std::atomic<int> lent_{0};
  std::atomic<int> other_pools_{0};
  alignas(kCacheLine) std::mutex mutex_;
  std::deque<Worker> workers_;
  std::vector<Worker*> idle_;
};

}  // namespace

OtherPoolScope::OtherPoolScope() { Pool::instance().count_other_pools(1); }
OtherPoolScope::~OtherPoolScope() { Pool::instance().count_other_pools(-1); }

/// A team's seats: the calling thread's own, and one for each worker that it holds or for each of OpenMP's threads.
class Team::Crew {
 public:
  explicit Crew(int threads) : threads_(threads), guest_seats_(openmp_ != nullptr ? threads - 1 : 0) {
    pool_.add_team();
  }
  ~Crew() {
    if (!workers_.empty()) pool_.resize(workers_, 0);
    pool_.remove_team();
  }
  Crew(const Crew&) = delete;
  Crew& operator=(const Crew&) = delete;

  void run(int64_t tasks, const Job& job) {
    openmp_ != nullptr ? run_on_openmp(tasks, job) : run_on_pool(tasks, job);
    if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
  }

  /// With one task a seat nothing is left to help with, and no other seat's line is touched.
  void work(const Seat& own, int member) {
    const Job job = own.job;
    const int64_t tasks = own.tasks;
    const int sharers = own.sharers;
    const int first = own.member;
    try {
      if (tasks == sharers) {
        job.call(job.body.data(), first, member);
        return;
      }
      for (int turn = 0; turn < sharers; ++turn) {
        const int owner = (first + turn) % sharers;
        const int64_t end = Range{0, tasks}.part(owner, sharers).end;
        std::atomic<int64_t>& next = seat(owner).next;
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

 private:
  Seat& seat(int member) {
    if (member == 0) return own_seat_;
    return openmp_ != nullptr ? guest_seats_[member - 1] : workers_[member - 1]->seat;
  }

  void run_on_pool(int64_t tasks, const Job& job) {
    const auto held = static_cast<int>(workers_.size());
    if (const int due = pool_.share(threads_, held); due != held) pool_.resize(workers_, due);
    const auto sharers = static_cast<int>(std::min<int64_t>(std::ssize(workers_) + 1, tasks));
    if (sharers == 1) {
      for (int64_t task = 0; task < tasks; ++task) job.call(job.body.data(), task, 0);
      return;
    }
    invite(tasks, job, sharers);
    work(own_seat_, 0);
    for (int member = 1; member < sharers; ++member) finish(seat(member));
  }

  /// The region has the runtime's usual size, since asking for another ends and starts its threads. It may be smaller
  /// than the team, and the caller then takes the seats that are left.
  void run_on_openmp(int64_t tasks, const Job& job) {
    const auto sharers = static_cast<int>(std::min<int64_t>(threads_, tasks));
    invite(tasks, job, sharers);
    const auto attend = [](void* argument) {
      Crew& crew = *static_cast<Crew*>(argument);
      const int member = crew.openmp_->thread_number();
      if (member >= crew.own_seat_.sharers) return;
      crew.work(crew.seat(member), member);
      crew.seat(member).state.store(Seat::kIdle, std::memory_order_relaxed);
    };
    openmp_->parallel(attend, this, 0, 0);
    for (int member = 1; member < sharers; ++member) finish(seat(member));
  }

  void invite(int64_t tasks, const Job& job, int sharers) {
    for (int member = sharers - 1; member >= 0; --member) {
      Seat& place = seat(member);
      place.member = static_cast<int16_t>(member);
      place.sharers = static_cast<int16_t>(sharers);
      place.tasks = tasks;
      place.job = job;
      place.crew = this;
      if (tasks > sharers) place.next.store(Range{0, tasks}.part(member, sharers).begin, std::memory_order_relaxed);
    }
    for (int member = 1; member < sharers; ++member) {
      std::atomic<int>& state = seat(member).state;
      if (state.exchange(Seat::kInvited) == Seat::kAsleep) state.notify_one();
    }
  }

  /// A worker that has not begun is uninvited rather than waited for.
  void finish(Seat& other) {
    int expected = Seat::kInvited;
    if (other.state.load() == Seat::kInvited && other.state.compare_exchange_strong(expected, Seat::kIdle)) {
      work(other, 0);
    }
    const auto done = [&] { return other.state.load(std::memory_order_acquire) != Seat::kWorking; };
    while (!spin_until(done, [] { return true; })) std::this_thread::yield();
  }

  Seat own_seat_;
  Pool& pool_ = Pool::instance();
  int threads_;
  const OpenMp* openmp_ = OpenMpScope::current();
  std::vector<Seat> guest_seats_;
  std::vector<Worker*> workers_;
  std::mutex failure_mutex_;
  std::exception_ptr failure_;
};

void Pool::serve(Worker& worker) const {
  pthread_setname_np(pthread_self(), "fusewright");
  Seat& seat = worker.seat;
  const auto invited = [&] { return seat.state.load(std::memory_order_relaxed) == Seat::kInvited; };
  while (true) {
    int expected = Seat::kIdle;
    if (!spin_until(invited, [&] { return may_spin(worker); }) &&
        seat.state.compare_exchange_strong(expected, Seat::kAsleep)) {
      seat.state.wait(Seat::kAsleep);
    }
    expected = Seat::kInvited;
    if (!seat.state.compare_exchange_strong(expected, Seat::kWorking)) continue;
    seat.crew->work(seat, seat.member);
    seat.state.store(Seat::kIdle, std::memory_order_release);
  }
}

int available_threads() {
  cpu_set_t allowed;
  const int64_t cpus =
      sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : std::thread::hardware_concurrency();
  const int64_t quota = cgroup_cpus();
  return static_cast<int>(std::max<int64_t>(1, quota > 0 ? std::min(cpus, quota) : cpus));
}

Team::Team(int threads) : crew_(threads > 1 ? std::make_unique<Crew>(threads) : nullptr) {}

Team::~Team() = default;

void Team::run(int64_t tasks, const Job& job) { crew_->run(tasks, job); }

}  // namespace fusewright
