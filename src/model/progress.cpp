#include "model/progress.h"

#include <fmt/format.h>
#include <unistd.h>

#include <cstdio>

namespace fusewright {
namespace {

constexpr const char* kClearLine = "\r\x1b[K";
constexpr double kUpdateSeconds = 0.1;

}  // namespace

Progress::Progress(std::function<void()> poll) : poll_(std::move(poll)), shown_(isatty(STDERR_FILENO) != 0) {}

Progress::~Progress() {
  if (shown_) std::fputs(kClearLine, stderr);
}

void Progress::begin(std::string phase) {
  phase_ = std::move(phase);
  next_update_ = 0;
}

void Progress::step() {
  if (poll_) poll_();
  ++runs_;
  if (!shown_ || watch_.seconds() < next_update_) return;
  next_update_ = watch_.seconds() + kUpdateSeconds;
  std::fputs(fmt::format("{}tuning: {} (run {}, {:.0f} s)", kClearLine, phase_, runs_, watch_.seconds()).c_str(),
             stderr);
}

}  // namespace fusewright
