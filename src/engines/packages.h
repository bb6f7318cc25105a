#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>

namespace fusewright {

using PackageFinder = std::function<std::optional<std::filesystem::path>(const std::string& package)>;

/// The folder of an installed Python package, such as "openvino", which is not imported. Engines find their libraries
/// there. Nothing is found unless the process is Python's.
std::optional<std::filesystem::path> find_package_folder(const std::string& package);
/// For the Python module, as it is loaded.
void set_package_finder(PackageFinder finder);

}  // namespace fusewright
