#pragma once

#include <atomic>

#include "flow/clusters/dump.h"
#include "flow/clusters/lineup.h"
#include "flow/stage.h"

namespace fusewright::flow {

/// What all compilations of one model share, whatever their precisions.
struct Compiler {
  const Region& model;
  const Lineup& lineup;
  const EngineSettings& settings;
  Trace trace;  ///< Each compilation starts from a copy.
  mutable std::optional<Dump> dump;
  mutable std::mutex engine_mutex;
};

/// The stages of a model in one set of precisions, each compiled when a run first reaches it. Thread-safe.
class CompiledModel {
 public:
  /// The compiler and the precisions must outlive it.
  CompiledModel(const Compiler& compiler, const LayerPrecisions& precisions, Results results);
  ~CompiledModel();
  CompiledModel(const CompiledModel&) = delete;
  CompiledModel& operator=(const CompiledModel&) = delete;

  const Region& region() const { return compiler_.model; }
  const EngineSettings& settings() const { return compiler_.settings; }
  OutputPool& pool() const { return *pool_; }
  int64_t variant_count() const { return variant_count_; }

  /// The stage of a region that starts at step `first`, which may be the number of steps.
  Stage& stage(const Region& region, size_t first);

 private:
  std::shared_ptr<const Variant> compile(const Region& region, size_t first, std::span<const Slot> slots,
                                         SizeHistory& history);

  const Compiler& compiler_;
  const LayerPrecisions& precisions_;
  Results results_;
  std::shared_ptr<OutputPool> pool_ = std::make_shared<OutputPool>();
  std::atomic<int64_t> variant_count_ = 0;
  std::atomic<bool> has_many_sizes_ = false;
  /// Owned, by `Region::position`. Most stay null.
  std::vector<std::atomic<Stage*>> stages_;
};

}  // namespace fusewright::flow
