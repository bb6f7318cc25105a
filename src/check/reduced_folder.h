#pragma once

#include "check/search.h"

/// The folder of `check --reduce`.
namespace fusewright::checking {

/// Throws `Error` unless it is new, empty or an earlier such folder, and does not hold the model.
void require_room_to_reduce(const std::filesystem::path& folder, const std::string& model);
/// Writes the culprit as a model with its inputs, and gives the model's path.
std::string write_reduced(Culprit culprit, const std::string& verdict, const std::filesystem::path& folder);

}  // namespace fusewright::checking
