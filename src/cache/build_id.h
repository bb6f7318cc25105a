#pragma once

#include <string_view>

namespace fusewright::cache {

/// The bytes by which the linker identified this build of the library, LLVM included; empty if it left none.
std::string_view build_id();

}  // namespace fusewright::cache
