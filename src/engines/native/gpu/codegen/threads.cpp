#include "engines/native/gpu/codegen/threads.h"

#include <fmt/format.h>
#include <llvm/IR/InlineAsm.h>
#include <llvm/IR/Module.h>

#include "engines/native/codegen/ir_builder.h"

namespace fusewright::native::gpu {
namespace {

using ir::builder;

constexpr unsigned kGlobalSpace = 1;
constexpr unsigned kSharedSpace = 3;

Value word(int64_t number) { return ir::integer_constant(DType::Int32, number); }
Value as_operand(Address address) { return {address.raw(), DType::Int64}; }
Value whole_warp() { return word(-1); }

Value nvvm(const std::string& name, DType result, std::span<const Value> operands = {}) {
  return ir::target_intrinsic("nvvm." + name, result, operands);
}

/// No access to memory moves across it, which LLVM's own intrinsics would allow.
void ordered_instruction(const std::string& text) {
  builder().CreateCall(
      llvm::InlineAsm::get(llvm::FunctionType::get(builder().getVoidTy(), false), text, "~{memory}", true));
}

Address reserved_shared_memory() {
  llvm::Module& module = *builder().GetInsertBlock()->getModule();
  llvm::GlobalVariable* memory = module.getNamedGlobal("shared");
  if (memory == nullptr) {
    memory = new llvm::GlobalVariable(module, llvm::ArrayType::get(builder().getInt8Ty(), 0), false,
                                      llvm::GlobalValue::ExternalLinkage, nullptr, "shared", nullptr,
                                      llvm::GlobalValue::NotThreadLocal, kSharedSpace);
    memory->setAlignment(llvm::Align(kReservedSharedBytes));
  }
  return Address(memory);
}

Value exchange_scalar(Value x, int bits) {
  if (size_of(x.type()) < kWord) return ir::convert(exchange_scalar(ir::convert(x, DType::Int32), bits), x.type());
  if (size_of(x.type()) > kWord) return ir::reinterpret(exchange(ir::reinterpret(x, DType::Int32), bits), x.type());
  return ir::reinterpret(
      nvvm("shfl.sync.bfly.i32", DType::Int32, {{whole_warp(), x, word(bits), word(kWarpThreads - 1)}}), x.type());
}

}  // namespace

Value thread_index() { return nvvm("read.ptx.sreg.tid.x", DType::Int32); }
Value warp_index() {
  return nvvm("shfl.sync.idx.i32", DType::Int32,
              {{whole_warp(), thread_index() >> 5, word(0), word(kWarpThreads - 1)}});
}
Value block_index() { return nvvm("read.ptx.sreg.ctaid.x", DType::Int32); }
Value block_count() { return nvvm("read.ptx.sreg.nctaid.x", DType::Int32); }

Address global_address(Value word) {
  return Address(builder().CreateIntToPtr(word.raw(), builder().getPtrTy(kGlobalSpace)));
}
Address shared_memory() { return reserved_shared_memory() + kReservedSharedBytes; }

void keep_loop_rolled() { ordered_instruction(".pragma \"nounroll\";"); }

void barrier() { nvvm("barrier.cta.sync.aligned.all", DType::Bool, {{word(0)}}); }

Value exchange(Value x, int bits) {
  std::vector<Value> lanes(x.lanes());
  for (int lane = 0; lane < x.lanes(); ++lane) lanes[lane] = exchange_scalar(ir::take_lanes(x, lane, 1), bits);
  return ir::join_lanes(lanes);
}

Value any_in_warp(Value condition) { return nvvm("vote.any.sync", DType::Bool, {{whole_warp(), condition}}); }

Value is_last_block(Address counter, int64_t blocks) {
  const Address verdict = reserved_shared_memory();
  barrier();
  ir::when(ir::equal(thread_index(), 0), [&] {
    ordered_instruction("fence.acq_rel.gpu;");
    const Value earlier(builder().CreateAtomicRMW(llvm::AtomicRMWInst::UIncWrap, counter.raw(), word(blocks - 1).raw(),
                                                  llvm::Align(kWord), llvm::AtomicOrdering::Monotonic),
                        DType::Int32);
    ordered_instruction("fence.acq_rel.gpu;");
    ir::store(verdict, earlier);
  });
  barrier();
  return ir::equal(ir::load(verdict, DType::Int32), blocks - 1);
}

void start_copy(Address to, Address from, int64_t bytes, Value is_inside) {
  // Only whole vectors can pass the first cache by.
  nvvm(fmt::format("cp.async.{}.shared.global.{}.s", bytes == kVectorBytes ? "cg" : "ca", bytes), DType::Bool,
       {{as_operand(to), as_operand(from), ir::select(is_inside, word(bytes), word(0))}});
}

void end_copy_group() { ordered_instruction("cp.async.commit_group;"); }
void wait_for_copies(int groups_left) { ordered_instruction(fmt::format("cp.async.wait_group {};", groups_left)); }

void wait_for_earlier_launches() { ordered_instruction("griddepcontrol.wait;"); }
void let_next_launch_start() { ordered_instruction("griddepcontrol.launch_dependents;"); }

void prefetch_range(Address start, Value bytes) {
  nvvm("cp.async.bulk.prefetch.L2", DType::Bool, {{as_operand(start), bytes, 0, ir::constant(DType::Bool, 0)}});
}

Value pack_pair(Value low, Value high, DType type) {
  const Value pair = nvvm(type == DType::Float16 ? "ff2f16x2.rn" : "ff2bf16x2.rn", type, {{high, low}});
  return ir::reinterpret(pair, DType::Int32);
}

Value multiply_tiles(DType type, std::span<const Value, 4> a, std::span<const Value, 2> b, Value c) {
  const char* name = type == DType::Float16 ? "mma.m16n8k16.row.col.f32.f32" : "mma.m16n8k16.row.col.bf16";
  if (type == DType::Float32) name = "mma.m16n8k8.row.col.tf32";
  std::vector<Value> operands{a[0], a[1], a[2], a[3], b[0], b[1]};
  for (int lane = 0; lane < c.lanes(); ++lane) operands.push_back(ir::take_lanes(c, lane, 1));
  llvm::Value* const sums = nvvm(name, DType::Float32, operands).raw();
  std::vector<Value> lanes(c.lanes());
  for (unsigned lane = 0; lane < lanes.size(); ++lane)
    lanes[lane] = {builder().CreateExtractValue(sums, lane), DType::Float32};
  return ir::join_lanes(lanes);
}

}  // namespace fusewright::native::gpu
