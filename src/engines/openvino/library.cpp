#include "engines/openvino/library.h"

#include <dlfcn.h>

#include <sstream>

#include "base/check.h"
#include "engines/packages.h"
#include "fusewright/extension.h"

namespace fusewright::openvino {
namespace {

constexpr auto kFileName = "libopenvino_c.so";

/// The wheel has it only under a name with its version.
std::string default_path() {
  if (const std::optional<std::filesystem::path> package = find_package_folder("openvino")) {
    std::error_code absent;
    for (const auto& file : std::filesystem::directory_iterator(*package / "libs", absent)) {
      if (file.path().filename().string().starts_with(kFileName)) return file.path();
    }
  }
  return kFileName;
}

}  // namespace

Library::Library(const std::string& path) {
  void* const library = dlopen((path.empty() ? default_path() : path).c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) fail("OpenVINO is not installed: pip install 'fusewright[openvino]' ({})", dlerror());
  const auto find = [library](const char* symbol) {
    void* const address = dlsym(library, symbol);
    if (address == nullptr) fail("this OpenVINO lacks {}: pip install --upgrade openvino", symbol);
    return address;
  };
#define FUSEWRIGHT_LOAD(name, symbol, ...) this->name = reinterpret_cast<decltype(this->name)>(find(#symbol));
  FUSEWRIGHT_OPENVINO_FUNCTIONS(FUSEWRIGHT_LOAD)
#undef FUSEWRIGHT_LOAD
}

void Library::check(int status) const {
  if (status == 0) return;
  const Owned<const char> message(last_error(), free_text);
  // Most of its lines only tell which of its source files the exception went through.
  std::istringstream lines(message ? message.get() : "");
  std::string text;
  for (std::string line; std::getline(lines, line);) {
    if (!line.empty() && !line.starts_with("Exception from ")) text += " " + line;
  }
  throw Declined(fmt::format("OpenVINO fails with status {}:{:.400}", status, text));
}

}  // namespace fusewright::openvino
