#pragma once

#include <map>
#include <string>

#include "fusewright/calibration.h"
#include "graph/graph.h"

namespace fusewright {

/// TensorRT's calibration table: for each tensor by name, the step of symmetric int8, whose range is 127 of them.
struct CalibrationTable {
  std::map<std::string, float, std::less<>> scales;

  /// Throws `Error`, naming the line, for anything else.
  static CalibrationTable parse(std::string_view text);
  /// The inputs of a model's matmuls and convolutions, with the magnitudes that their layers should reach. An input
  /// that never was anything but zero gets the step zero.
  static CalibrationTable of_layers(const Graph& graph, const std::map<std::string, float>& limits);

  std::string text(CalibrationMethod method) const;
  /// The ranges of the layers' inputs. Throws `Error` if it lacks one that every run needs.
  StatisticsByLayer ranges(const Graph& graph) const;
};

}  // namespace fusewright
