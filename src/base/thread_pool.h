#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <type_traits>

namespace fusewright {

/// The CPUs that this process may use, by its affinity and its cgroup's quota.
int available_threads();

/// The calling thread and workers borrowed from the process's pool. Teams that live at once share the CPUs evenly:
/// before each job a team takes or returns workers, and with as many teams as CPUs each works alone. Workers spin
/// briefly between jobs and then sleep.
class Team {
 public:
  explicit Team(int threads);
  ~Team();
  Team(const Team&) = delete;
  Team& operator=(const Team&) = delete;

  /// Calls `body(task, member)` for every task below `tasks`, and rethrows the first exception. `member` is below the
  /// `threads` asked for, and no two calls run at once with the same one. Each member starts on its own even share,
  /// so that like-sized jobs meet the same rows on the same core, and then helps the others.
  template <class Body>
  void parallel_for(int64_t tasks, const Body& body) {
    if (crew_ == nullptr || tasks <= 1) {
      for (int64_t task = 0; task < tasks; ++task) body(task, 0);
      return;
    }
    if constexpr (sizeof(Body) <= sizeof(Job::body) && std::is_trivially_copyable_v<Body>) {
      Job job{[](const void* copy, int64_t task, int member) { (*static_cast<const Body*>(copy))(task, member); }};
      std::memcpy(job.body.data(), &body, sizeof body);
      run(tasks, job);
    } else {
      parallel_for(tasks, [&body](int64_t task, int member) { body(task, member); });
    }
  }

  /// A small body travels to each worker in the cache line that wakes it.
  struct Job {
    void (*call)(const void* body, int64_t task, int member);
    alignas(void*) std::array<std::byte, 24> body;
  };
  class Crew;

 private:
  void run(int64_t tasks, const Job& job);

  std::unique_ptr<Crew> crew_;  ///< Null for a team of one.
};

}  // namespace fusewright
