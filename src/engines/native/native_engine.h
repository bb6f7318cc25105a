#pragma once

#include "engines/engine.h"

namespace fusewright {

/// The fusing compiler. Generates code for the best instruction set of this CPU, or for the one that FUSEWRIGHT_ISA
/// names at this call.
std::unique_ptr<Engine> make_native_engine(const EngineSettings& settings);

/// The instruction sets that this CPU can run, best first: of "avx512-zen", "avx512", "avx2", "sse2" and "neon".
/// What follows a hyphen names the cores that the code is tuned for, and adds no instructions.
std::vector<std::string> runnable_instruction_sets();
/// The one that `make_native_engine` would use now.
std::string chosen_instruction_set();
/// Routines that this process has generated so far.
int64_t generated_routine_count();

/// What this machine can do at best, from which a kernel's floor follows.
struct MachineLimits {
  double operations_per_second;  ///< fp32, a multiply-add counting as two.
  double bytes_per_second;       ///< Reading from main memory.
};
/// Measures them; takes a fraction of a second and some hundred megabytes.
MachineLimits measure_machine_limits(int threads);

}  // namespace fusewright
