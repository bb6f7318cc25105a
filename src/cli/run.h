#pragma once

#include "cli/workload.h"

namespace fusewright::cli {

/// Runs once and summarises each output; with a folder, also writes them there.
void run_command(const Workload& workload, const std::filesystem::path& output_folder);

/// Prints each kernel's time against its floor.
void explain_command(const Workload& workload);

}  // namespace fusewright::cli
