#pragma once

#include "cli/workload.h"

namespace fusewright::cli {

struct TuneOptions {
  std::optional<double> tolerance;
  std::filesystem::path samples;
  std::vector<std::string> pins;  ///< Each NODE=PRECISION.
  std::filesystem::path output;
};

/// Finds a plan, writes it and summarises it. A plan in the workload gives the defaults for the tolerance and the pins.
void tune_command(Workload workload, const TuneOptions& options);

}  // namespace fusewright::cli
