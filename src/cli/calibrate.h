#pragma once

#include <filesystem>
#include <string>

#include "cli/workload.h"

namespace fusewright::cli {

struct CalibrateOptions {
  std::filesystem::path samples;
  std::string method = "entropy";
  std::filesystem::path output;
};

/// Runs the samples one at a time, and writes the calibration table.
void calibrate_command(const Workload& workload, const CalibrateOptions& options);

}  // namespace fusewright::cli
