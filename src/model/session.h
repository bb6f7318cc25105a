#pragma once

#include <memory>
#include <string>
#include <vector>

#include "base/check.h"
#include "flow/run.h"
#include "model/random_inputs.h"
#include "model/signature.h"
#include "precision/policy.h"

namespace fusewright {

using flow::Results;

/// Shares the slot's elements.
AnyValue value_of(const flow::Slot& slot);

/// What stands behind a `Model`: the graph, its engines and its compiled stages. Thread-safe.
class Session {
 public:
  /// `source` is how errors refer to the model. `options.tuning` is not looked at. Compiles the first stage now if all
  /// input sizes are fixed.
  Session(std::string source, Graph graph, const Options& options);
  /// A trial of some nodes of another model, with `trace` in place of the one that the options ask for.
  Session(Graph part, const Options& options, const LayerPrecisions& precisions, Trace trace);
  /// The same model with other precisions. It shares the signature, and the engines with their packed weights. Every
  /// run of every trial draws the same random numbers.
  std::unique_ptr<Session> trial(const LayerPrecisions& precisions, Results results) const;
  /// The same, but for users to run.
  std::shared_ptr<Session> with_policy(PrecisionPolicy policy) const;

  const std::string& source() const { return loaded_->source; }
  const Graph& graph() const { return loaded_->graph; }
  const Signature& signature() const { return loaded_->signature; }
  /// Those that were named, such as "openvino (2026.5), native (avx512)".
  std::string engine_description() const;
  /// The first engine's target.
  const std::string& instruction_set() const { return loaded_->lineup.candidates.front().target; }
  /// Those that any named engine has.
  std::vector<Precision> lower_precisions() const { return loaded_->lower_precisions(); }
  const flow::Lineup& lineup() const { return loaded_->lineup; }
  /// Those that it was made with, without the plan, the samples and the example.
  const Options& options() const { return loaded_->options; }
  const EngineSettings& settings() const { return loaded_->settings; }
  int threads() const { return loaded_->settings.threads; }
  const PrecisionPolicy& policy() const { return policy_; }
  /// The policy's plan, with the model's hash.
  PrecisionPlan plan() const;
  /// How the call lies beyond the sizes that the plan was checked on; nothing if it does not.
  std::optional<std::string> excess(const Call& call) const;
  int64_t variant_count() const;
  /// The shapes of the tensors in the last call; none before that.
  ShapesByName last_shapes() const;

  /// Compiles the first stage for the call, and runs nothing.
  std::shared_ptr<const flow::Binding> prepare(const Call& call);
  /// Throws `Error` if an output is not a tensor.
  std::vector<Tensor> run(const Call& call);
  /// The same into the caller's memory. It calls `allocate` once.
  void run_into(const Call& call, const flow::Allocate& allocate);
  std::vector<AnyValue> run_any(const Call& call);
  /// Runs the call, timing each kernel. It leaves the random numbers of later runs as they are.
  flow::Observation observe(const Call& call);
  std::vector<KernelProfile> profile(const Call& call) { return observe(call).kernels(); }
  /// Runs the call, and shows the values at the borders of its kernels. Gives all of the graph's outputs, and changes
  /// neither an input nor the random numbers of later runs.
  std::vector<flow::Slot> watch(const Call& call, flow::Watch& watch);
  /// One for each of the graph's inputs, which borrows from the call.
  std::vector<flow::Slot> slots_of(const Call& call) const;
  /// Runs a trial that was made for `Results::JudgedValues`. Their number and shapes may depend on the data.
  std::vector<flow::JudgedValue> judged_values(const Call& call);

  /// Runs `body`, and puts the source before the message of an `Error` that leaves it.
  template <class Body>
  decltype(auto) naming_source(const Body& body) const {
    return in_context([this] { return source(); }, body);
  }

 private:
  /// What a session shares with its trials. Each member may refer to those above it.
  struct Loaded {
    Loaded(std::string name, Graph whole, const Options& options, Trace trace);
    std::vector<Precision> lower_precisions() const;

    std::string source;
    Graph graph;
    Options options;
    EngineSettings settings;
    Signature signature;
    flow::Lineup lineup;
    flow::ForeignOps foreign;
    flow::Region region;
    flow::Compiler compiler;
    uint64_t seed;
    bool is_seeded;
  };

  Session(const std::shared_ptr<const Loaded>& loaded, const PrecisionPlan& plan);
  Session(std::shared_ptr<const Loaded> loaded, PrecisionPolicy policy, Results results, bool is_trial);
  void compile_if_static();
  /// With the new values of assigned inputs.
  std::vector<Tensor> all_outputs(const Call& call, const flow::Allocate& allocate = {});
  flow::CompiledModel& compiled_for(const Call& call);
  flow::Randomness randomness(bool is_fresh);

  // Each member may refer to those above it.
  std::shared_ptr<const Loaded> loaded_;
  PrecisionPolicy policy_;
  bool is_trial_;
  std::atomic<uint64_t> random_runs_ = 0;
  flow::CompiledModel checked_;
  /// For sizes beyond the plan's, if it has other precisions for those.
  std::optional<flow::CompiledModel> widened_;
  std::atomic<flow::CompiledModel*> last_used_ = &checked_;
};

}  // namespace fusewright
