#include "cli/flags.h"

#include <getopt.h>

#include <map>
#include <set>

#include "compare/status.h"

namespace fusewright::cli {
namespace {

using compare::refuse;
using compare::Status;

/// Flags have the codes from this on, above those of letters.
constexpr int kFirstCode = 256;

void print_help(std::string_view command, std::string_view description, const std::vector<Flag>& flags) {
  fmt::print("{}\nUsage: fusewright {} [OPTIONS]\n\n", description, command);
  for (const Flag& flag : flags) {
    const std::string names =
        fmt::format("{}--{} {}", flag.short_name != nullptr ? fmt::format("-{}, ", flag.short_name) : "", flag.name,
                    flag.value != nullptr ? flag.value : "");
    fmt::print("  {:<38} {}{}\n", names, flag.help, flag.required ? " (required)" : "");
  }
}

}  // namespace

bool parse_flags(std::span<char*> arguments, std::string_view description, const std::vector<Flag>& flags) {
  std::string letters = "+h";
  std::vector<option> options{{"help", no_argument, nullptr, 'h'}};
  std::map<int, const Flag*> by_code;
  for (const Flag& flag : flags) {
    const int argument = flag.value != nullptr ? required_argument : no_argument;
    const int code = kFirstCode + static_cast<int>(&flag - flags.data());
    by_code[code] = &flag;
    options.push_back({flag.name, argument, nullptr, code});
    if (flag.short_name == nullptr) continue;
    if (flag.short_name[1] == '\0') {
      letters += fmt::format("{}{}", flag.short_name, flag.value != nullptr ? ":" : "");
      by_code[flag.short_name[0]] = &flag;
    } else if (std::string_view(flag.short_name) != flag.name) {
      options.push_back({flag.short_name, argument, nullptr, code});
    }
  }
  options.emplace_back();

  const int count = static_cast<int>(arguments.size());
  std::set<const Flag*> given;
  optind = 0;
  for (int code = 0;
       (code = getopt_long_only(count, arguments.data(), letters.c_str(), options.data(), nullptr)) != -1;) {
    if (code == 'h') {
      print_help(arguments[0], description, flags);
      return false;
    }
    if (!by_code.contains(code)) refuse(Status::Usage, "run with --help for the options");
    const Flag& flag = *by_code.at(code);
    std::string value = flag.value != nullptr ? optarg : "";
    const bool takes_several = flag.value != nullptr && std::string_view(flag.value).ends_with("...");
    while (takes_several && optind < count && arguments[optind][0] != '-')
      value += fmt::format(" {}", arguments[optind++]);
    flag.set(value);
    given.insert(&flag);
  }
  if (optind < count) refuse(Status::Usage, "the argument '{}' belongs to no option", arguments[optind]);
  for (const Flag& flag : flags) {
    if (flag.required && !given.contains(&flag)) refuse(Status::Usage, "--{} is required", flag.name);
  }
  return true;
}

}  // namespace fusewright::cli
