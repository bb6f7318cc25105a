#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "fusewright/precision.h"
#include "fusewright/tensor.h"

namespace fusewright {

/// The precision of each layer of one model. It holds no code, and docs/precision.md describes its file.
struct PrecisionPlan {
  struct Layer {
    Precision precision = Precision::Float32;
    /// Used instead for inputs beyond the checked sizes.
    Precision widened = Precision::Float32;
    bool pinned = false;
  };

  /// The least and the most that each axis of an input was.
  struct Sizes {
    Shape least;
    Shape most;
  };

  /// What tuning found, and under which conditions.
  struct Check {
    double tolerance = 0;
    bool custom_metric = false;  ///< Whether errors are the caller's metric, and not relative L2.
    double error = 0;            ///< The worst over all samples.
    double speed_up = 1;         ///< Over float32.
    int64_t samples = 0;
    int64_t held_out = 0;  ///< How many of the samples the search did not see.
    std::string instruction_set;
    int threads = 0;
    std::map<std::string, Sizes, std::less<>> inputs;
    /// Where the float32 result was a poor yardstick.
    std::vector<std::string> warnings;
  };

  std::string source;      ///< The file that it was loaded from, if any.
  std::string model_hash;  ///< Of the model's file and its external data.
  /// By op and node name, such as "MatMul 'fc1'".
  std::map<std::string, Layer, std::less<>> layers;
  Precision other_layers = Precision::Float32;
  std::optional<Check> check;                           ///< Absent unless it was tuned.
  std::shared_ptr<const StatisticsByLayer> statistics;  ///< From tuning or calibration; else null.
  /// If "auto" chose them: the engines in order, which take the place of `Options::engines`,
  std::vector<std::string> engines;
  /// and the engine of each node that is not left to that order, by op and node name.
  std::map<std::string, std::string, std::less<>> placement;

  /// Throws `Error`, naming the file, if it is damaged or of a newer version.
  static PrecisionPlan load(const std::filesystem::path& path);
  /// Replaces the file in one step, so that no reader sees a part of it.
  void save(const std::filesystem::path& path) const;
  /// The same with the file's text.
  static PrecisionPlan from_json(std::string_view text);
  std::string json() const;
};

/// One line with the error, the speed-up and the count of layers in each precision.
std::string to_string(const PrecisionPlan& plan);

}  // namespace fusewright
