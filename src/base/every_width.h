#pragma once

/// Compiles a function for each vector width. The loader picks the widest that the CPU has.
/// Clang 22 fails to emit an implicit constructor or destructor that only such a function uses.
#ifdef __x86_64__
#define FUSEWRIGHT_EVERY_WIDTH __attribute__((target_clones("arch=x86-64-v4", "arch=x86-64-v3", "default")))
#else
#define FUSEWRIGHT_EVERY_WIDTH
#endif
