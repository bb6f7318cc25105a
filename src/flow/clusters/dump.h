#pragma once

#include "engines/engine.h"

namespace fusewright::flow {

/// Writes out the clusters of one model, numbered in the order that they are compiled.
class Dump {
 public:
  /// Makes the folder. Throws `Error` if that fails.
  explicit Dump(std::filesystem::path folder);

  /// Writes the cluster as ONNX and DOT. The result is the same executable, but writes the files of its first plan.
  std::unique_ptr<Executable> add(std::string_view engine, Graph cluster, std::unique_ptr<Executable> executable);

 private:
  std::filesystem::path folder_;
  int clusters_ = 0;
};

}  // namespace fusewright::flow
