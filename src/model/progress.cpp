#include "model/progress.h"

#include <fmt/format.h>

namespace fusewright {

void Progress::begin(std::string phase) {
  phase_ = std::move(phase);
  line_.show(status());
}

void Progress::step() {
  if (poll_) poll_();
  ++runs_;
  line_.update([this] { return status(); });
}

std::string Progress::status() const {
  return fmt::format("{}: {} (run {}, {:.0f} s)", job_, phase_, runs_, watch_.seconds());
}

}  // namespace fusewright
