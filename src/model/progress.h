#pragma once

#include <functional>
#include <string>

#include "base/terminal.h"
#include "base/timing.h"

namespace fusewright {

/// Shows how far a long job has come, on one line of stderr if that is a terminal, and lets its caller stop it.
class Progress {
 public:
  /// `poll` may be empty.
  explicit Progress(std::function<void()> poll, std::string job = "tuning")
      : poll_(std::move(poll)), job_(std::move(job)) {}

  void begin(std::string phase);
  /// Call before each run of the model. Throws what `poll` throws.
  void step();

 private:
  std::string status() const;

  std::function<void()> poll_;
  std::string job_;
  std::string phase_;
  int64_t runs_ = 0;
  Stopwatch watch_;
  StatusLine line_;
};

}  // namespace fusewright
