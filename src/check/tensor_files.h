#pragma once

#include "check/wiring.h"
#include "model/sample_files.h"

namespace fusewright::checking {

/// Writes STEM.npy, or STEM.0.npy and so on for a sequence, and gives the files' names. A type that the format lacks is
/// widened.
Names write_value(const std::filesystem::path& folder, const std::string& stem, const AnyValue& value);

}  // namespace fusewright::checking
