#pragma once

#include <memory>
#include <string>

#include "cache/digest.h"
#include "engines/native/codegen/ir.h"
#include "engines/native/gpu/machine.h"

namespace fusewright::native::gpu {

/// A kernel in LLVM's IR. Its parameters are 64-bit words, as many as its body asked for.
class KernelSource {
 public:
  static constexpr const char* kName = "fusewright";

  /// `body` emits it with ir.h and threads.h. Its registers are to leave room for `resident_blocks` on a
  /// multiprocessor, unless that is zero.
  KernelSource(const Machine& machine, int resident_blocks, const std::function<void()>& body);
  ~KernelSource();

  /// Equal for kernels that compile to the same code.
  cache::Digest digest() const;
  /// Uses the source up.
  std::string to_ptx();

 private:
  struct Llvm;
  std::unique_ptr<Llvm> llvm_;
};

/// Adds a parameter to the kernel that is being emitted. It is an int64 that may be used anywhere.
ir::Value add_parameter();

}  // namespace fusewright::native::gpu
