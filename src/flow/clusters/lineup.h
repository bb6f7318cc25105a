#pragma once

#include "engines/engine.h"
#include "fusewright/clustering.h"
#include "fusewright/extension.h"

namespace fusewright::flow {

/// An engine of one model.
struct Candidate {
  std::string name;
  std::string target;  ///< Such as "avx512".
  /// One of the two is set: it takes either primitives or ONNX.
  std::unique_ptr<Engine> engine;
  std::unique_ptr<OnnxEngine> onnx_engine;
  std::map<std::string, std::string> options;
  Clustering limits;
  bool is_experimental = false;
  /// Whether the user did not name it.
  bool is_fallback = false;

  std::vector<Precision> lower_precisions() const {
    return engine ? engine->lower_precisions() : onnx_engine->lower_precisions();
  }
};

/// Who may run a model's nodes.
struct Lineup {
  /// In order of priority.
  std::vector<Candidate> candidates;
  /// Engines that come first for some nodes, by the node's label.
  std::map<std::string, std::string, std::less<>> placement;
};

}  // namespace fusewright::flow
