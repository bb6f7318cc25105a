#pragma once

#include <deque>
#include <string_view>

#include "machine.h"

namespace fusewright::emulator {

struct Module {
  std::deque<Kernel> kernels;
  /// The allocations that hold its tables.
  std::vector<uint64_t> tables;
};

/// Decodes PTX as LLVM writes it. Throws `Error`, which quotes the line, for anything else.
Module load_module(std::string_view ptx, DeviceMemory& memory);

}  // namespace fusewright::emulator
