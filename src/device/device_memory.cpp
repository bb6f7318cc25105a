#include <algorithm>
#include <bit>
#include <cstring>
#include <list>

#include "base/check.h"
#include "base/fork.h"
#include "base/numbers.h"
#include "device/device.h"

namespace fusewright {
namespace cuda {
namespace {

constexpr size_t kLeastBytes = 512;
/// Idle blocks may take this much, or as much as was ever in use at once.
constexpr size_t kIdleBytes = size_t{64} << 20;

/// Keeps released blocks, since the driver takes long to allocate and waits for the GPU to free.
class BlockPool {
 public:
  struct Block {
    Owner memory;
    StreamId stream;
    size_t capacity;
  };

  static BlockPool& instance() {
    static auto* const kPool = new BlockPool;  // Outlives the tensors that are released at exit.
    return *kPool;
  }

  /// Without memory if no idle block fits.
  Block take(StreamId stream, size_t capacity) {
    const std::scoped_lock lock(mutex_);
    used_bytes_ += capacity;
    idle_limit_ = std::max({idle_limit_, used_bytes_, kIdleBytes});
    const auto found = std::ranges::find_if(
        idle_, [&](const Block& block) { return block.capacity == capacity && block.stream == stream; });
    if (found == idle_.end()) return {nullptr, stream, capacity};
    Block block = std::move(*found);
    idle_.erase(found);
    idle_bytes_ -= capacity;
    return block;
  }

  void take_back(Block block) {
    {
      const std::scoped_lock lock(mutex_);
      used_bytes_ -= block.capacity;
      if (!block.memory) return;
      idle_bytes_ += block.capacity;
      idle_.push_front(std::move(block));
    }
    trim(SIZE_MAX);
  }

  /// Lowers the limit, until more is in use again.
  void trim(size_t most_idle_bytes) {
    std::list<Block> freed;  // After the lock.
    const std::scoped_lock lock(mutex_);
    idle_limit_ = std::min(idle_limit_, most_idle_bytes);
    while (idle_bytes_ > idle_limit_) {
      idle_bytes_ -= idle_.back().capacity;
      freed.splice(freed.end(), idle_, std::prev(idle_.end()));
    }
  }

 private:
  ForkSafeMutex mutex_;
  std::list<Block> idle_;  // Last released first: a repeated call then meets the same addresses.
  size_t idle_bytes_ = 0;
  size_t used_bytes_ = 0;
  size_t idle_limit_ = kIdleBytes;
};

struct Loan {
  explicit Loan(BlockPool::Block taken) : block(std::move(taken)) {}
  ~Loan() { BlockPool::instance().take_back(std::move(block)); }
  Loan(const Loan&) = delete;
  Loan& operator=(const Loan&) = delete;

  BlockPool::Block block;
};

bool is_pinned(Device device, const void* host_memory) {
  const ContextScope scope(device);
  int attribute = kMemoryType;
  unsigned type = 0;  // Stays so for memory that the driver does not know.
  void* answer = &type;
  driver().pointer_attributes(1, &attribute, &answer, address_of(host_memory));
  return type != 0;
}

}  // namespace

void trim_idle_memory() { BlockPool::instance().trim(kIdleBytes); }

Owner allocate_lasting(Device device, size_t bytes) {
  const ContextScope scope(device);
  bytes = std::max(bytes, kLeastBytes);
  DevicePointer address = 0;
  if (driver().allocate.unchecked(&address, bytes) != 0) {
    BlockPool::instance().trim(0);
    in_context([&] { return fmt::format("cannot allocate {} bytes on {}", bytes, to_string(device)); },
               [&] { driver().allocate(&address, bytes); });
  }
  return own(device, std::bit_cast<void*>(address), [](void* memory) { driver().free.unchecked(address_of(memory)); });
}

Owner allocate(Device device, size_t bytes) {
  const ContextScope scope(device);
  bytes = std::max(bytes, kLeastBytes);
  // Rounded up by at most a quarter, so that few sizes occur.
  const size_t capacity = round_up(static_cast<int64_t>(bytes), static_cast<int64_t>(std::bit_floor(bytes) / 4));
  const auto loan = std::make_shared<Loan>(BlockPool::instance().take(current_stream_id(), capacity));
  if (!loan->block.memory) loan->block.memory = allocate_lasting(device, capacity);
  return {loan, loan->block.memory.get()};
}

void copy(Device device, void* to, const void* from, size_t bytes) {
  if (bytes == 0) return;
  const ContextScope scope(device);
  driver().copy(address_of(to), address_of(from), bytes, current_stream());
}

}  // namespace cuda

Tensor allocate_on(Device device, DType type, Shape shape) {
  if (device.is_cpu()) return {type, std::move(shape)};
  const cuda::Owner memory = cuda::allocate(device, count_elements(shape) * size_of(type));
  return {type, std::move(shape), memory.get(), memory, device};
}

void copy_bytes(Device to_device, void* to, Device from_device, const void* from, size_t bytes) {
  if (bytes == 0) return;
  if (to_device.is_cpu() && from_device.is_cpu()) {
    std::memmove(to, from, bytes);
    return;
  }
  const Device gpu = to_device.is_cpu() ? from_device : to_device;
  if (!from_device.is_cpu() && from_device != gpu) {
    const cuda::ContextScope scope(from_device);
    cuda::driver().synchronize_context();
  }
  cuda::copy(gpu, to, from, bytes);
  // The driver has taken its copy of ordinary memory by now, but not of memory that is pinned.
  if (to_device != from_device && (!from_device.is_cpu() || cuda::is_pinned(gpu, from))) cuda::synchronize(gpu);
}

Tensor copy_to(Device device, const Tensor& tensor) {
  Tensor copy = allocate_on(device, tensor.type(), tensor.shape());
  copy_bytes(device, copy.data(), tensor.device(), tensor.data(), tensor.bytes());
  return copy;
}

}  // namespace fusewright
