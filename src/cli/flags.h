#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

/// Options as Python's argparse takes them, with long names behind one dash and unique prefixes, which CLI11 does not.
namespace fusewright::cli {

struct Flag {
  const char* short_name;  ///< Without its dash; it may have several letters, or be null.
  const char* name;
  const char* value;  ///< What the help calls it; null if it takes none. One that ends in "..." may be several words.
  const char* help;
  std::function<void(const std::string&)> set;
  bool required = false;
};

/// The arguments start with the command's name. Returns false if they asked for the help, which it has then printed.
/// Throws `compare::Failure` if they cannot be parsed.
bool parse_flags(std::span<char*> arguments, std::string_view description, const std::vector<Flag>& flags);

}  // namespace fusewright::cli
