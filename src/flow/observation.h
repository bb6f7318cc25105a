#pragma once

#include <set>

#include "flow/variant.h"

namespace fusewright::flow {

/// What one run did.
class Observation {
 public:
  /// In the order that they first ran. A kernel that ran many times, as in a loop, is listed once with its totals.
  std::vector<KernelProfile> kernels() const;
  /// The first binding of each variant that ran, in that order.
  const std::vector<std::shared_ptr<const Binding>>& bindings() const { return bindings_; }
  /// The steps that ran on the host, without those that hold regions.
  const std::vector<const Region::Step*>& host_steps() const { return host_steps_; }
  /// The precisions that the layers of those variants got.
  PrecisionByLayer layers() const;

  void add(const std::shared_ptr<const Binding>& binding, std::vector<KernelProfile> kernels);
  void add(const Region::Step& host_step, double seconds);

 private:
  struct Row {
    KernelProfile total;
    int64_t runs;
  };
  void add_row(const void* source, size_t index, KernelProfile kernel);

  std::vector<std::shared_ptr<const Binding>> bindings_;
  std::vector<const Region::Step*> host_steps_;
  std::vector<Row> rows_;
  std::map<std::pair<const void*, size_t>, size_t> row_numbers_;
  std::set<const Variant*> variants_;
};

/// A floating-point value whose error counts against a budget.
struct JudgedValue {
  Tensor value;
  Origin origin;
};

}  // namespace fusewright::flow
