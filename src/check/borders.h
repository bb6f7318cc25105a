#pragma once

#include <set>

#include "check/wiring.h"
#include "model/session.h"

namespace fusewright::checking {

/// Runs the plan that ships, and hands on the values at its borders with the kernel that made them.
class BorderWatch : public flow::Watch {
 public:
  /// Gives the graph's outputs.
  std::vector<AnyValue> run(Session& session, const Values& feed);

  /// The engine that a node of the model has run on.
  const std::string& engine_of(const Node& node) const;
  /// The precisions that the layers have run in so far, those in regions too.
  const PrecisionByLayer& layers() const { return layers_; }
  /// Why the native engine has taken a call of each engine for which it has stood in, the judge's included.
  const std::map<std::string, std::string>& stand_ins() const { return stand_ins_; }

 protected:
  /// The values are on the CPU. Some may have been shown before, or be none of the graph's.
  virtual void take(const std::string& kernel, Values values) = 0;

 private:
  void begin_stage(const flow::Variant& variant) final;
  void see(const std::string& kernel, std::span<const Value> values) final;

  std::set<std::shared_ptr<const flow::Variant>> variants_;
  std::map<std::string, std::string> engines_;  // By label.
  std::map<std::string, std::string> stand_ins_;
  std::string host_ = "host";
  PrecisionByLayer layers_;
};

/// The feed with all of its tensors on the CPU.
Values on_cpu(Values feed);
/// The same numbers in another type.
Tensor converted(const Tensor& tensor, DType type);

}  // namespace fusewright::checking
