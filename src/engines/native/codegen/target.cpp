#include "engines/native/codegen/target.h"

#include <cstdlib>

#include "base/check.h"

namespace fusewright::native {

const std::vector<Target>& runnable_targets() {
  static const std::vector<Target> kTargets = [] {
    std::vector<Target> targets;
#ifdef __x86_64__
    if (__builtin_cpu_supports("x86-64-v4")) {
      const bool vnni = __builtin_cpu_supports("avx512vnni");
      const bool bf16 = __builtin_cpu_supports("avx512bf16");
      if (__builtin_cpu_is("amd")) targets.push_back({"avx512-zen", "x86-64-v4", 16, 32, 4, true, vnni, bf16});
      targets.push_back({"avx512", "x86-64-v4", 16, 32, 4, false, vnni, bf16});
    }
    if (__builtin_cpu_supports("x86-64-v3")) targets.push_back({"avx2", "x86-64-v3", 8, 16, 2});
    targets.push_back({"sse2", "x86-64", 4, 16, 2});
#else
    targets.push_back({"neon", "generic", 4, 32, 4});
#endif
    return targets;
  }();
  return kTargets;
}

const Target& chosen_target() {
  const char* const wanted = std::getenv("FUSEWRIGHT_ISA");
  std::vector<std::string_view> names;
  for (const Target& target : runnable_targets()) {
    if (wanted == nullptr || *wanted == '\0' || target.name == wanted) return target;
    names.push_back(target.name);
  }
  fail("FUSEWRIGHT_ISA is '{}', but this CPU runs only {}", wanted, fmt::join(names, ", "));
}

}  // namespace fusewright::native
