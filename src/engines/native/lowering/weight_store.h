#pragma once

#include <functional>
#include <map>
#include <span>
#include <string>

#include "base/constant.h"

namespace fusewright::native {

/// The constants that a model's kernels read, in the form that they read them, shared by all its variants. Nothing
/// that runs points into the model's file.
class WeightStore {
 public:
  /// The `bytes` that `fill` makes from `source`. `form` tells this apart from other things made from the same source.
  const std::byte* derive(const Constant& source, const std::string& form, int64_t bytes,
                          const std::function<void(std::byte*)>& fill);
  const std::byte* copy(const Constant& source);

 private:
  std::byte* allocate_block(int64_t bytes);

  std::map<std::string, const std::byte*> by_key_;
  std::vector<std::shared_ptr<std::byte>> memory_;
  std::span<std::byte> room_;
};

}  // namespace fusewright::native
