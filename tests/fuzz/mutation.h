#pragma once

#include <random>
#include <string>

namespace fusewright::fuzz {

using Random = std::mt19937_64;

/// Overwrites, cuts or repeats a few bytes, or changes a number that is written out.
std::string mutate_bytes(std::string bytes, Random& random);
/// Changes, drops or repeats one field at any depth of a Protocol Buffers message, and keeps it well formed.
std::string mutate_message(const std::string& message, Random& random);
/// Changes, drops or repeats one value at any depth of a JSON text.
std::string mutate_json(const std::string& text, Random& random);

}  // namespace fusewright::fuzz
