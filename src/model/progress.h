#pragma once

#include <functional>
#include <string>

#include "model/timing.h"

namespace fusewright {

/// Shows how far a long job has come, on one line of stderr if that is a terminal, and lets its caller stop it.
class Progress {
 public:
  /// `poll` may be empty.
  explicit Progress(std::function<void()> poll);
  /// Clears the line.
  ~Progress();
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;

  void begin(std::string phase);
  /// Call before each run of the model. Throws what `poll` throws.
  void step();

 private:
  std::function<void()> poll_;
  bool shown_;
  std::string phase_;
  int64_t runs_ = 0;
  Stopwatch watch_;
  double next_update_ = 0;
};

}  // namespace fusewright
