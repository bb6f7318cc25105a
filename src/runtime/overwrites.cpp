#include "runtime/overwrites.h"

#include <algorithm>

namespace fusewright::runtime {

Overwrites::Overwrites(std::span<const std::vector<const KernelOutline*>> launches, std::span<const Buffer> buffers) {
  const auto note = [&](const Touch& touch, Buffer::Kind kind, std::vector<Touch>& touches) {
    const Buffer& buffer = buffers[touch.buffer];
    if (buffer.kind != kind) return;
    touches.resize(std::max<size_t>(touches.size(), buffer.index + 1));
    Touch& known = touches[buffer.index];
    if (known.launch == touch.launch) {
      if (known.kernel != touch.kernel || known.buffer != touch.buffer) known.kernel = nullptr;
    } else if (known.launch < 0 || kind == Buffer::Kind::Input) {
      known = touch;
    }
  };
  for (int launch = 0; launch < std::ssize(launches); ++launch) {
    for (const KernelOutline* const kernel : launches[launch]) {
      if (kernel->may_fail) last_that_may_fail_ = launch;
      for (const Use& read : kernel->reads) note({launch, kernel, read.buffer}, Buffer::Kind::Input, last_reads_);
      for (const Use& write : kernel->writes) note({launch, kernel, write.buffer}, Buffer::Kind::Output, first_writes_);
    }
  }
}

bool Overwrites::allows(std::optional<size_t> input, size_t output) const {
  if (output >= first_writes_.size() || first_writes_[output].launch <= last_that_may_fail_) return false;
  const Touch& write = first_writes_[output];
  const Touch read = input && *input < last_reads_.size() ? last_reads_[*input] : Touch();
  return read.launch < write.launch ||
         (read.launch == write.launch && read.kernel == write.kernel && read.kernel != nullptr &&
          std::ranges::count(read.kernel->overwritable, std::pair(read.buffer, write.buffer)) > 0);
}

}  // namespace fusewright::runtime
