#include "engines/packages.h"

namespace fusewright {
namespace {

PackageFinder package_finder;

}  // namespace

std::optional<std::filesystem::path> find_package_folder(const std::string& package) {
  return package_finder ? package_finder(package) : std::nullopt;
}

void set_package_finder(PackageFinder finder) { package_finder = std::move(finder); }

}  // namespace fusewright
