#pragma once

#include "flow/region.h"
#include "ops/lower.h"

namespace fusewright::flow {

/// Lowers the constants of a region, and of those around it, when they are first read.
class ConstantScope : public ops::Scope {
 public:
  ConstantScope(prim::Builder& builder, const Graph& model, const Region& region)
      : Scope(builder, model), region_(region) {}

  prim::Value look_up(std::string_view name) final { return value_of(region_.find(name)); }
  prim::Value random_key(const Node& /*node*/) override { internal_error("a constant is random"); }

 protected:
  const Region& region() const { return region_; }
  bool has_value(int variable) const { return values_.contains(variable); }
  void define(int variable, prim::Value value) { values_[variable] = value; }
  prim::Value value_of(int index);
  std::unordered_map<int, prim::Value> take_values() { return std::move(values_); }
  void lower_step(const Region::Step& step);
  /// The value of a variable that is not constant, and that no step of this stage has made.
  virtual prim::Value from_frame(int /*variable*/) { internal_error("a constant reads a variable"); }

 private:
  void lower_with_producers(int last);

  const Region& region_;
  std::unordered_map<int, prim::Value> values_;
  std::unique_ptr<ConstantScope> outer_;
};

}  // namespace fusewright::flow
