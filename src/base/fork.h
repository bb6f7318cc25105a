#pragma once

// A forked child has only the thread that forked, so whatever another thread had locked would stay locked, and half
// changed. Here `fork` waits until no other thread is in such a place.

#include <cstdint>
#include <mutex>

namespace fusewright {

/// Makes `fork` in other threads wait while it lives. For long work such as compiling: it covers every lock that is
/// taken only inside, LLVM's included. Guards nest.
class ForkGuard {
 public:
  ForkGuard();
  ~ForkGuard();
  ForkGuard(const ForkGuard&) = delete;
  ForkGuard& operator=(const ForkGuard&) = delete;
};

/// A mutex that no other thread holds at a `fork`. Hold it briefly, and neither poll nor make a `ForkGuard` meanwhile.
class ForkSafeMutex {
 public:
  void lock();
  void unlock();

 private:
  std::mutex mutex_;
};

/// How many forks lie between this process and the one that loaded the library.
int64_t fork_count();

/// For a host with a lock of its own that guarded work may need, as a poll needs Python's GIL. It cannot wait for the
/// guards inside `fork`, where it holds that lock, so it takes the waiting over and calls the others from its hooks.
namespace fork_host {
void take_over();
void before_fork();
void after_fork();  ///< In both processes.
}  // namespace fork_host

}  // namespace fusewright
