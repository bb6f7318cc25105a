#include "engines/native/gpu/gpu_limits.h"

#include "engines/native/gpu/codegen/ptx.h"
#include "engines/native/gpu/runtime/code_store.h"
#include "engines/native/gpu/runtime/replay.h"

namespace fusewright::native::gpu {
namespace {

constexpr int kChains = 8;
constexpr int kTurns = 512;
constexpr int64_t kCopiedBytes = int64_t{256} << 20;

/// Independent products on operands in registers.
void emit_products() {
  const Address memory = global_address(add_parameter());
  const Value word = thread_index() << 20;
  std::vector<ir::Variable> chains;
  chains.reserve(kChains);
  for (int chain = 0; chain < kChains; ++chain) chains.emplace_back(ir::spread(static_cast<float>(chain), 4));
  ir::for_loop(0, kTurns, 1, [&](Value) {
    for (const ir::Variable& sums : chains) {
      sums.set(multiply_tiles(DType::Float32, std::array{word, word, word, word}, std::array{word, word}, sums.get()));
    }
  });
  Value total = 0.0F;
  for (const ir::Variable& sums : chains) total = total + sums.get();
  ir::store(memory, total);
}

void emit_copy() {
  const Address to = global_address(add_parameter()) + (block_index() * kBlockThreads + thread_index()) * kVectorBytes;
  ir::store(to.aligned_to(kVectorBytes), ir::load((to + kCopiedBytes).aligned_to(kVectorBytes), DType::Float32, 4));
}

}  // namespace

MachineLimits measure_gpu_limits(Device device) {
  const cuda::ContextScope scope(device);
  const Machine machine{cuda::gpu(device).architecture, cuda::gpu(device).multiprocessors};
  const cuda::Owner memory = cuda::allocate_lasting(device, 2 * kCopiedBytes);
  const auto seconds_of = [&](void (*emit)(), int64_t blocks) {
    Module module{assemble(KernelSource(machine, 0, emit).to_ptx())};
    module.load(device, machine);
    const Command command{module.function, {{static_cast<unsigned>(blocks), 1, 1}, {kBlockThreads, 1, 1}}, {{0, 0}}};
    return time_commands(device, {&command, 1}, {cuda::address_of(memory.get())}, false).front();
  };
  // A float32 product takes three on the tensor cores.
  constexpr double kOperationsPerTile = 2.0 * 16 * 8 * 8 / 3;
  const int blocks = 2 * machine.multiprocessors;
  return {kOperationsPerTile * kChains * kTurns * kBlockWarps * blocks / seconds_of(emit_products, blocks),
          2.0 * kCopiedBytes / seconds_of(emit_copy, kCopiedBytes / (kBlockThreads * kVectorBytes))};
}

}  // namespace fusewright::native::gpu
