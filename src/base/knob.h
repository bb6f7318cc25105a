#pragma once
#include <cstdint>
#include <cstdlib>
#include <string>
namespace fusewright {
inline int64_t knob(const char* name, int64_t value) {
  const char* text = std::getenv((std::string("K_") + name).c_str());
  return text ? std::atoll(text) : value;
}
}  // namespace fusewright
