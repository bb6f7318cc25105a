#include "base/fork.h"

#include <pthread.h>

#include <atomic>

namespace fusewright {
namespace {

/// Any number of threads may be inside, and may enter again. Closing waits for them all, and keeps new ones out.
template <class Tag>
class Gate {
 public:
  static void enter() {
    if (depth++ == 0) add_once_open(1);
  }
  static void leave() {
    if (--depth == 0) step_out();
  }

  /// A thread that forks from inside, in a signal handler, steps out meanwhile so as not to wait for itself.
  static void close() {
    if (depth > 0) step_out();
    add_once_open(kClosed);
    for (int seen = state; seen != kClosed; seen = state) state.wait(seen);
    ++depth;  // Other fork handlers of this thread may pass.
  }
  /// Some servers call only the hooks for after a fork.
  static void open() {
    if (state < kClosed) return;
    state = --depth > 0 ? 1 : 0;
    state.notify_all();
  }

 private:
  static constexpr int kClosed = 1 << 30;

  static void add_once_open(int amount) {
    for (int seen = state;; seen = state) {
      if (seen >= kClosed) {
        state.wait(seen);
      } else if (state.compare_exchange_weak(seen, seen + amount)) {
        return;
      }
    }
  }

  static void step_out() {
    if (--state == kClosed) state.notify_all();
  }

  static inline std::atomic<int> state = 0;  ///< The threads inside, plus `kClosed`.
  static inline thread_local int depth = 0;
};

using GuardGate = Gate<ForkGuard>;
using MutexGate = Gate<ForkSafeMutex>;

std::atomic<bool> host_waits = false;
std::atomic<int64_t> forks = 0;

/// Guards first, since guarded work may still need a mutex.
void before_fork() {
  if (!host_waits) GuardGate::close();
  MutexGate::close();
}

void after_fork() {
  MutexGate::open();
  if (!host_waits) GuardGate::open();
}

void after_fork_in_child() {
  ++forks;
  after_fork();
}

[[gnu::constructor]] void register_handlers() { pthread_atfork(before_fork, after_fork, after_fork_in_child); }

}  // namespace

ForkGuard::ForkGuard() { GuardGate::enter(); }
ForkGuard::~ForkGuard() { GuardGate::leave(); }

void ForkSafeMutex::lock() {
  MutexGate::enter();
  mutex_.lock();
}

void ForkSafeMutex::unlock() {
  mutex_.unlock();
  MutexGate::leave();
}

int64_t fork_count() { return forks.load(std::memory_order_relaxed); }

void fork_host::take_over() { host_waits = true; }
void fork_host::before_fork() { GuardGate::close(); }
void fork_host::after_fork() { GuardGate::open(); }

}  // namespace fusewright
