#include "interrupts.h"

#include <unistd.h>

#include <atomic>
#include <chrono>
#include <utility>

#include "base/fork.h"
#include "fusewright/error.h"

namespace nb = nanobind;
using namespace nb::literals;

namespace fusewright::python {
namespace {

constexpr auto kPollInterval = std::chrono::milliseconds(100);

std::atomic<unsigned long> main_thread;
std::atomic<bool> has_ended = false;
thread_local nb::handle call_poll;

}  // namespace

void register_process_hooks() {
  main_thread = nb::cast<unsigned long>(nb::module_::import_("threading").attr("main_thread")().attr("ident"));
  fork_host::take_over();
  const auto in_child = [] {
    main_thread = PyThread_get_thread_ident();
    fork_host::after_fork();
  };
  nb::module_::import_("os").attr("register_at_fork")(
      "before"_a = nb::cpp_function([] { without_gil(fork_host::before_fork); }),
      "after_in_parent"_a = nb::cpp_function(fork_host::after_fork), "after_in_child"_a = nb::cpp_function(in_child));
  Py_AtExit([] {
    has_ended = true;
    fork_host::before_fork();
  });
}

void poll_python() {
  if (has_ended) throw Error("the interpreter has ended");
  if (!call_poll && PyThread_get_thread_ident() != main_thread) return;
  thread_local std::chrono::steady_clock::time_point due;
  const auto now = std::chrono::steady_clock::now();
  if (now < due) return;
  due = now + kPollInterval;
  const nb::gil_scoped_acquire held;
  if (PyErr_CheckSignals() != 0) throw nb::python_error();
  if (call_poll) call_poll();
}

CallPoll::CallPoll(nb::handle function) : outer_(std::exchange(call_poll, function.is_none() ? nullptr : function)) {}

CallPoll::~CallPoll() { call_poll = outer_; }

ReleasedGil::~ReleasedGil() {
  try {
    PyEval_RestoreThread(state_);
  } catch (...) {
    while (true) pause();
  }
}

}  // namespace fusewright::python
