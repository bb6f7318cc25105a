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

namespace fusewright {

/// What stands behind a `Model`: the graph, its engine, its variants and the bindings of recent calls. Thread-safe.
class Session {
 public:
  /// `source` is how errors refer to the model. Compiles now if all input sizes are fixed.
  Session(std::string source, Graph graph, Options options);

  const std::string& source() const { return source_; }
  const Signature& signature() const { return signature_; }
  const std::string& engine_description() const { return engine_.description; }
  int threads() const { return threads_; }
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
    return in_context([this] { return source_; }, body);
  }

 private:
  std::unique_ptr<Binding> bind_anew(const Call& call);
  void compile_if_static();

  // Each member may refer to those above it.
  std::string source_;
  Graph graph_;
  Options options_;
  int threads_;
  Signature signature_;
  ChosenEngine engine_;
  std::shared_ptr<OutputPool> outputs_ = std::make_shared<OutputPool>();

  mutable std::mutex variants_mutex_;
  std::vector<std::unique_ptr<Variant>> variants_;
  /// Apart from the other, so that known shapes keep running while a variant compiles.
  mutable std::mutex bindings_mutex_;
  std::vector<std::shared_ptr<const Binding>> bindings_;  ///< Last used first.
};

/// Reads the model; errors name its file.
std::shared_ptr<Session> open_session(const std::filesystem::path& path, const Options& options);

}  // namespace fusewright
