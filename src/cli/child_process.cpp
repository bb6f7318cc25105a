#include "cli/child_process.h"

#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <system_error>

#include "base/check.h"

namespace fusewright::cli {
namespace {

constexpr int kCannotExecute = 127;

[[noreturn]] void become(const std::vector<char*>& arguments, int socket, pid_t parent) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (getppid() == parent) {
    setsid();  // The terminal's signals would wake it or fill the screen with its tracebacks.
    dup2(socket, STDIN_FILENO);
    dup2(STDERR_FILENO, STDOUT_FILENO);
    execvp(arguments[0], arguments.data());
  }
  _exit(kCannotExecute);
}

/// Waits for one of the events, but leaves an ended child unreaped, so that its id cannot pass to another process.
siginfo_t wait_for(pid_t child, int events) {
  siginfo_t event{};
  waitid(P_PID, child, &event, events | WNOWAIT);
  return event;
}

}  // namespace

ChildProcess::ChildProcess(std::vector<std::string> command) : program_(command.front()) {
  std::vector<char*> arguments(command.size() + 1);
  for (size_t i = 0; i < command.size(); ++i) arguments[i] = command[i].data();
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    throw std::system_error(errno, std::generic_category(), "socketpair");
  }
  socket_.reset(fdopen(ends[0], "r"));
  const pid_t parent = getpid();
  id_ = fork();
  if (id_ == 0) become(arguments, ends[1], parent);
  close(ends[1]);
  if (id_ < 0) throw std::system_error(errno, std::generic_category(), "fork");
}

ChildProcess::~ChildProcess() {
  kill(id_, SIGKILL);
  waitpid(id_, nullptr, 0);
}

void ChildProcess::stop() const {
  kill(id_, SIGSTOP);
  wait_for(id_, WSTOPPED | WEXITED);
}

void ChildProcess::resume() const { kill(id_, SIGCONT); }

void ChildProcess::write(const void* data, size_t size) const {
  for (size_t done = 0; done < size;) {
    const ssize_t sent = send(fileno(socket_.get()), static_cast<const char*>(data) + done, size - done, MSG_NOSIGNAL);
    if (sent < 0) report_end();
    done += sent;
  }
}

void ChildProcess::read(void* data, size_t size) {
  if (std::fread(data, 1, size, socket_.get()) != size) report_end();
}

std::string ChildProcess::read_line() {
  std::string line;
  for (int letter = std::fgetc(socket_.get()); letter != '\n'; letter = std::fgetc(socket_.get())) {
    if (letter == EOF) report_end();
    line += static_cast<char>(letter);
  }
  return line;
}

void ChildProcess::report_end() const {
  const siginfo_t end = wait_for(id_, WEXITED);
  if (end.si_code != CLD_EXITED) fail("'{}' was killed by signal {}", program_, end.si_status);
  if (end.si_status == kCannotExecute) fail("cannot run '{}'", program_);
  fail("'{}' exited with status {}", program_, end.si_status);
}

}  // namespace fusewright::cli
