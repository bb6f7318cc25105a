#pragma once

#include <nanobind/nanobind.h>

namespace fusewright::python {

/// Makes `os.fork` wait for other threads' compilations without the GIL, which their polls need, and makes the process
/// stop them before it destroys LLVM at exit. Call once.
void register_process_hooks();

/// For `Options::poll`, without the GIL. On the main thread it runs Python's signal handlers, and so raises
/// KeyboardInterrupt after Ctrl-C. It takes the GIL ten times a second at most, since it may have to wait for it.
void poll_python();

/// While it lives, `poll_python` on this thread also calls `function`, unless that is None.
class CallPoll {
 public:
  explicit CallPoll(nanobind::handle function);
  ~CallPoll();
  CallPoll(const CallPoll&) = delete;
  CallPoll& operator=(const CallPoll&) = delete;

 private:
  nanobind::handle outer_;
};

/// Like nanobind's, but a daemon thread that comes back after the interpreter has ended sleeps for good. Python would
/// end it by unwinding, which aborts the process.
class ReleasedGil {
 public:
  ReleasedGil() = default;
  ~ReleasedGil();
  ReleasedGil(const ReleasedGil&) = delete;
  ReleasedGil& operator=(const ReleasedGil&) = delete;

 private:
  PyThreadState* state_ = PyEval_SaveThread();
};

template <class Body>
auto without_gil(const Body& body) {
  const ReleasedGil released;
  return body();
}

}  // namespace fusewright::python
