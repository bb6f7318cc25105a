#pragma once

#include <sys/types.h>

#include <cstdio>
#include <memory>
#include <string>
#include <vector>

namespace fusewright::cli {

/// A program whose standard input is a two-way socket to us, and whose own output goes to our stderr. It is killed
/// when this object is destroyed or the thread that made it ends, however that happens, even while it is stopped.
class ChildProcess {
 public:
  explicit ChildProcess(std::vector<std::string> command);
  ~ChildProcess();
  ChildProcess(const ChildProcess&) = delete;
  ChildProcess& operator=(const ChildProcess&) = delete;

  pid_t id() const { return id_; }
  /// Returns once it has stopped, so that none of its threads still spins.
  void stop() const;
  void resume() const;

  /// These throw `Error`, with the way that it ended, if the program has gone.
  void write(const void* data, size_t size) const;
  void read(void* data, size_t size);
  std::string read_line();

 private:
  [[noreturn]] void report_end() const;

  std::string program_;
  std::unique_ptr<FILE, int (*)(FILE*)> socket_{nullptr, std::fclose};
  pid_t id_ = -1;
};

}  // namespace fusewright::cli
