#pragma once

#include <array>
#include <optional>
#include <span>
#include <string_view>

namespace fusewright::cli {

/// A command of msaccucmp. These parse their own arguments, and have exit codes of their own.
struct DumpCommand {
  const char* name;
  const char* description;
};

constexpr DumpCommand kCompare{"compare", "Compare two folders of dumps or arrays, tensor by tensor"};
constexpr DumpCommand kFileCompare{"file_compare", "Compare two .npy files"};
constexpr DumpCommand kConvert{"convert", "Convert Ascend dumps to .npy and other layouts"};
constexpr DumpCommand kOverflow{"overflow", "Explain the overflow records of an Ascend run"};
constexpr std::array kDumpCommands{kCompare, kFileCompare, kConvert, kOverflow};

/// Runs one of them, if the program's arguments name one or its own name is msaccucmp, and gives the exit code.
std::optional<int> run_dump_command(std::span<char*> arguments);

}  // namespace fusewright::cli
