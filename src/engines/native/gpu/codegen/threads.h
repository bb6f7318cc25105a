#pragma once

#include "engines/native/codegen/ir.h"
#include "engines/native/gpu/machine.h"

/// What a GPU's threads can do beyond ir.h. All threads of the warp or block that a call speaks of must make it.
namespace fusewright::native::gpu {

using ir::Address;
using ir::Value;

// These are int32.
Value thread_index();
/// The assembler knows that it is the same throughout the warp.
Value warp_index();
Value block_index();
Value block_count();

Address global_address(Value word);
/// The block's own memory, aligned to its banks. A launch must give `kReservedSharedBytes` more than is used of it.
Address shared_memory();
constexpr int64_t kReservedSharedBytes = 128;

/// Call it first in the body of a loop that the assembler would gain nothing by unrolling.
void keep_loop_rolled();

/// Waits for the block, whose stores are then visible to it.
void barrier();
/// The x of the warp's thread whose index differs in these bits.
Value exchange(Value x, int bits);
Value any_in_warp(Value condition);
/// True in just one of the blocks that share the counter, which then sees the stores that the others made before the
/// call. The counter is a uint32 that is zero before and after.
Value is_last_block(Address counter, int64_t blocks);

/// Starts to copy 4, 8 or 16 aligned bytes from global to shared memory. Unless `is_inside`, it writes zeros and reads
/// nothing.
void start_copy(Address to, Address from, int64_t bytes, Value is_inside);
/// The thread's copies since the last call become a group.
void end_copy_group();
/// Waits for all of the thread's groups but the latest few.
void wait_for_copies(int groups_left);

// These need `Machine::overlaps_launches`.
void wait_for_earlier_launches();
void let_next_launch_start();
/// Starts to fetch whole vectors into the second cache.
void prefetch_range(Address start, Value bytes);

/// Two float32 rounded to float16 or bfloat16, as one int32.
Value pack_pair(Value low, Value high, DType type);
/// The warp's c + a b on the tensor cores, for 16 rows, 8 columns and a depth of eight words. Each word is one float32,
/// of which only TF32's bits count, or two float16 or bfloat16. Thread 4g + t has words t and t + 4 of column g and of
/// rows g and g + 8, in the order of the PTX manual, and columns 2t and 2t + 1 of those rows of c. Sums are truncated.
Value multiply_tiles(DType type, std::span<const Value, 4> a, std::span<const Value, 2> b, Value c);

}  // namespace fusewright::native::gpu
