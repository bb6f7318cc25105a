#include "flow/output_pool.h"

#include <algorithm>
#include <bit>

#include "base/memory.h"
#include "base/numbers.h"
#include "fusewright/device.h"

namespace fusewright::flow {
namespace {

/// `malloc` recycles smaller blocks itself.
constexpr size_t kLeastPooledBytes = size_t{32} << 10;

/// Rounds up by at most a quarter, so that an output that grows a little with each call still fits.
size_t capacity_for(size_t bytes) {
  return round_up(static_cast<int64_t>(bytes), static_cast<int64_t>(std::bit_floor(bytes) / 4));
}

}  // namespace

/// Owns a block for as long as a tensor uses it.
class OutputPool::Loan {
 public:
  Loan(Block block, std::weak_ptr<OutputPool> pool) : block_(std::move(block)), pool_(std::move(pool)) {}
  ~Loan() {
    if (const std::shared_ptr<OutputPool> pool = pool_.lock()) pool->take_back(std::move(block_));
  }
  Loan(const Loan&) = delete;
  Loan& operator=(const Loan&) = delete;

  void* data() const { return block_.memory.get(); }

 private:
  Block block_;
  std::weak_ptr<OutputPool> pool_;
};

std::vector<Tensor> OutputPool::allocate(std::span<const TensorType> outputs) {
  std::vector<Tensor> tensors;
  tensors.reserve(outputs.size());
  size_t pooled_bytes = 0;
  for (const auto& [type, shape, device] : outputs) {
    if (!device.is_cpu()) {
      tensors.push_back(allocate_on(device, type, shape));
      continue;
    }
    const size_t bytes = count_elements(shape) * size_of(type);
    if (bytes < kLeastPooledBytes) {
      tensors.emplace_back(type, shape);
      continue;
    }
    const auto loan = std::make_shared<Loan>(take(bytes), weak_from_this());
    tensors.emplace_back(type, shape, loan->data(), loan);
    pooled_bytes += capacity_for(bytes);
  }
  if (pooled_bytes > 0) {
    const std::scoped_lock lock(mutex_);
    idle_limit_ = std::max(idle_limit_, 2 * pooled_bytes);
  }
  return tensors;
}

OutputPool::Block OutputPool::take(size_t bytes) {
  const size_t capacity = capacity_for(bytes);
  {
    const std::scoped_lock lock(mutex_);
    // A caller who keeps the output keeps the whole block, so it may not be much too large.
    const auto fitting = std::ranges::find_if(
        idle_, [&](const Block& block) { return block.capacity >= capacity && block.capacity <= 2 * capacity; });
    if (fitting != idle_.end()) {
      Block block = std::move(*fitting);
      idle_.erase(fitting);
      idle_bytes_ -= block.capacity;
      return block;
    }
  }
  return {fusewright::allocate(capacity), capacity};
}

void OutputPool::take_back(Block block) {
  const std::scoped_lock lock(mutex_);
  idle_bytes_ += block.capacity;
  idle_.push_front(std::move(block));
  while (idle_bytes_ > idle_limit_) {
    idle_bytes_ -= idle_.back().capacity;
    idle_.pop_back();
  }
}

}  // namespace fusewright::flow
