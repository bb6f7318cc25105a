#pragma once

#include <deque>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "base/fork.h"
#include "fusewright/tensor.h"

namespace fusewright::flow {

struct TensorType {
  DType element;
  Shape shape;
  Device device;
};

/// Allocates outputs. Large blocks that callers have released are used again, since fresh ones fault on every page.
/// What lies idle is at most twice what the largest call needed. Outputs may outlive the pool.
class OutputPool : public std::enable_shared_from_this<OutputPool> {
 public:
  std::vector<Tensor> allocate(std::span<const TensorType> outputs);

 private:
  struct Block {
    std::shared_ptr<std::byte> memory;
    size_t capacity;
  };
  class Loan;

  Block take(size_t bytes);
  void take_back(Block block);

  ForkSafeMutex mutex_;
  std::deque<Block> idle_;  ///< Last released first, as it may still be in cache.
  size_t idle_bytes_ = 0;
  size_t idle_limit_ = 0;
};

}  // namespace fusewright::flow
