#pragma once

#include <span>
#include <vector>

#include "device/device.h"
#include "engines/native/gpu/kernels/kernel.h"

/// Every call here needs a `ContextScope`.
namespace fusewright::native::gpu {

/// The addresses that differ from run to run: of the workspace, the inputs and the outputs.
using Bases = std::vector<uint64_t>;

/// A launch with all but those settled.
struct Command {
  struct Word {
    int base;  ///< An index into `Bases`.
    int64_t offset;
  };
  cuda::Handle function;
  cuda::LaunchShape shape;
  std::vector<Word> words;
  std::optional<LibraryCall> call;
  std::vector<Word> call_words;  ///< Its scratch, and then its places.
};

/// On this thread's stream. With `overlap`, each command may start before the one that it follows has ended.
void queue(std::span<const Command> commands, const Bases& bases, bool overlap);

/// Commands recorded as a CUDA graph, which the driver queues much faster.
class Replay {
 public:
  /// The commands must outlive it.
  Replay(Device device, std::span<const Command> commands, Bases bases, bool overlap);

  const Bases& bases() const { return bases_; }
  /// Runs that are already queued keep the earlier ones. Fails, and changes nothing, if a library's call would have to.
  bool move_to(const Bases& bases);
  void queue() const;

 private:
  std::span<const Command> commands_;
  Bases bases_;
  std::vector<cuda::Handle> nodes_;
  cuda::Owner graph_;
  cuda::Owner executable_;
};

/// The seconds that each command takes when it is repeated back to back. They run in order, and must give the same
/// results each time.
std::vector<double> time_commands(Device device, std::span<const Command> commands, const Bases& bases, bool overlap);

}  // namespace fusewright::native::gpu
