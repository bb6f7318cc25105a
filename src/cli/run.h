#pragma once

#include "cli/workload.h"

namespace fusewright::cli {

/// Runs once and summarises each output; with a folder, also writes them there.
void run_command(const Workload& workload, const std::filesystem::path& output_folder);

/// Prints each kernel's time against its floor; with a path, also writes that as a web page.
void explain_command(const Workload& workload, const std::filesystem::path& page);

}  // namespace fusewright::cli
