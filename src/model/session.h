#pragma once

#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "base/check.h"
#include "model/engine_table.h"
#include "model/output_pool.h"
#include "model/signature.h"
#include "model/variant.h"
#include "precision/policy.h"

namespace fusewright {

/// What stands behind a `Model`: the graph, its engine, its variants and the bindings of recent calls. Thread-safe.
class Session {
 public:
  /// `source` is how errors refer to the model. `options.tuning` is not looked at. Compiles now if all input sizes are
  /// fixed.
  Session(std::string source, Graph graph, const Options& options);
  /// The same model with other precisions. It shares the signature, and the engine with its packed weights, so the two
  /// must not be used at once.
  std::unique_ptr<Session> trial(const LayerPrecisions& precisions, Results results) const;

  const std::string& source() const { return loaded_->source; }
  const Signature& signature() const { return loaded_->signature; }
  /// Such as "native (avx512)".
  std::string engine_description() const { return fmt::format("{} ({})", loaded_->engine.name, instruction_set()); }
  const std::string& instruction_set() const { return loaded_->engine.target; }
  std::vector<Precision> lower_precisions() const { return loaded_->engine.engine->lower_precisions(); }
  int threads() const { return loaded_->threads; }
  const PrecisionPolicy& policy() const { return policy_; }
  /// The policy's plan, with the model's hash.
  PrecisionPlan plan() const;
  /// How the call lies beyond the sizes that the plan was checked on; nothing if it does not.
  std::optional<std::string> excess(const Call& call) const;
  int64_t variant_count() const;

  /// Builds a variant if no earlier one takes the call.
  std::shared_ptr<const Binding> binding_for(const Call& call);
  /// The one that `binding_for` returned last; null before that.
  std::shared_ptr<const Binding> last_binding() const;

  std::vector<Tensor> run(const Call& call);
  std::vector<KernelProfile> profile(const Call& call);

  /// Runs `body`, and puts the source before the message of an `Error` that leaves it.
  template <class Body>
  decltype(auto) naming_source(const Body& body) const {
    return in_context([this] { return source(); }, body);
  }

 private:
  /// What a session shares with its trials. Each member may refer to those above it.
  struct Loaded {
    Loaded(std::string name, Graph whole, const Options& options);

    std::string source;
    Graph graph;
    int threads;
    Trace trace;  ///< Each compilation starts from a copy.
    Signature signature;
    ChosenEngine engine;
  };

  Session(std::shared_ptr<const Loaded> loaded, PrecisionPlan plan, Results results);
  std::unique_ptr<Binding> bind_anew(const Call& call);
  void compile_if_static();

  // Each member may refer to those above it.
  std::shared_ptr<const Loaded> loaded_;
  PrecisionPolicy policy_;
  Results results_ = Results::Outputs;
  std::shared_ptr<OutputPool> outputs_ = std::make_shared<OutputPool>();

  mutable std::mutex variants_mutex_;
  std::vector<std::unique_ptr<Variant>> variants_;
  /// Apart from the other, so that known shapes keep running while a variant compiles.
  mutable std::mutex bindings_mutex_;
  std::vector<std::shared_ptr<const Binding>> bindings_;  ///< Last used first.
};

}  // namespace fusewright
