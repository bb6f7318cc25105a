#pragma once

#include <map>

#include "compare/table.h"
#include "metrics/metrics.h"

namespace fusewright::compare {

/// Fills rows with the metrics that the options choose, ours or the user's.
class Scorer {
 public:
  /// Throws `Failure` if they choose none, or their metric options are malformed.
  explicit Scorer(const CompareOptions& options);

  const std::vector<std::string>& names() const { return names_; }
  /// Sets the cells, the error and the reason. Throws `Error` unless both have the same number of elements.
  void score(Row& row, const View& mine, const View& golden);

 private:
  using Arguments = std::map<std::string, std::string>;

  std::pair<std::string, std::string> run_script(const std::string& name, const Row& row, const View& mine,
                                                 const View& golden);

  std::vector<std::string> names_;
  std::map<std::string, fs::path> scripts_;
  std::map<std::string, Arguments> arguments_;
  MetricOptions measuring_;
  bool bools_are_numbers_;
  std::array<std::vector<std::byte>, 2> gathered_;
  Team team_{available_threads()};
};

}  // namespace fusewright::compare
