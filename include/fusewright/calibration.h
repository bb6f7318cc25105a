#pragma once

#include <filesystem>
#include <memory>
#include <string_view>

#include "fusewright/fusewright.h"

namespace fusewright {

/// How the range of a tensor's int8 codes is chosen from the values seen.
enum class CalibrationMethod : uint8_t {
  MinMax,      ///< Covers them all.
  Percentile,  ///< Covers 99.99% of them.
  Entropy,     ///< Loses the least information, by Kullback-Leibler divergence.
};

/// "min-max", "percentile" or "entropy". Throws `Error`, listing the names, for any other.
CalibrationMethod parse_calibration_method(std::string_view name);

class InputCollector;

/// Finds static int8 scales from live calls, in memory that does not grow with their number.
class Calibrator {
 public:
  explicit Calibrator(Model model, CalibrationMethod method = CalibrationMethod::Entropy);

  /// The model in float32. Every call of it, from any thread, counts towards the scales.
  const Model& recording() const { return recording_; }
  /// Whether a layer that a table can name has run. The next two throw `Error` if none has.
  bool has_scales() const;
  /// The model in static int8, exactly as the table would give it.
  Model calibrated() const;
  /// Writes TensorRT's calibration table. In a folder, the file is named after the model's content.
  void save(const std::filesystem::path& path) const;

 private:
  Model model_;
  CalibrationMethod method_;
  std::shared_ptr<InputCollector> collector_;
  Model recording_;
};

}  // namespace fusewright
