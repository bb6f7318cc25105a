#pragma once

#include "cli/workload.h"

namespace fusewright::cli {

/// Runs once, so that the cache holds all that such a call needs. Throws `Error` if it then would not.
void warm_command(Workload workload);

}  // namespace fusewright::cli
