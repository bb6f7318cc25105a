#pragma once

namespace fusewright::cli {

/// Prints what works on this machine. Throws `Error`, after printing all of it, if models cannot run correctly here.
void doctor_command();

}  // namespace fusewright::cli
