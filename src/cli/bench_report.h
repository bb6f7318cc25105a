#pragma once

#include <optional>
#include <string>
#include <vector>

namespace fusewright::cli {

/// How one contender did.
struct BenchRow {
  std::string name;
  std::string version;
  std::string setting;  ///< The faster of its settings, if it has several.
  std::string failure;  ///< Why it did not run; the figures are then unset.
  bool full_precision = true;
  bool same_instruction_set = true;

  size_t runs = 0;
  double median_seconds = 0;
  double p99_seconds = 0;
  double first_run_seconds = 0;
  int64_t peak_memory_bytes = 0;
  std::optional<double> error;  ///< Absent if unchecked.
};

struct BenchReport {
  std::string model;
  std::string engine;
  int threads = 0;
  double tolerance = 1e-4;
  std::vector<BenchRow> rows;  ///< Ours first.
  double floor_seconds = 0;    ///< The sum of our kernels' floors.
  double weight_seconds = 0;   ///< The time that our weights take to stream from memory.
  std::vector<std::string> notes;

  /// The tolerance, or twice ONNX Runtime's own error where the model is worse conditioned.
  double error_bound() const;
  bool exceeds_bound(const BenchRow& row) const { return row.error && *row.error > error_bound(); }
  /// The fastest peer on our instruction set that is within the bound or, if unchecked, at full precision. May be null.
  const BenchRow* rival() const;
};

std::string to_text(const BenchReport& report);
std::string to_json(const BenchReport& report);

}  // namespace fusewright::cli
