#pragma once

#include <filesystem>
#include <span>
#include <string>

namespace fusewright::cli {

/// The one that engines and peers are installed for: FUSEWRIGHT_PYTHON, or else the one that the package was built for.
std::string python_interpreter();

/// Engines lie in Python's packages, or are written in it. So for those the command starts again inside Python, as a
/// library. This returns only if it is there already, or is not part of the Python package.
void continue_in_python(std::span<char* const> arguments);

/// Becomes one of the Python scripts that lie beside the program. Returns only if Python cannot be started.
void become_script(const char* name, std::span<char* const> arguments);

/// The program's own file, also inside Python.
std::filesystem::path program_path();
/// Tells it that it is inside Python.
void set_hosted(std::filesystem::path program);

}  // namespace fusewright::cli
