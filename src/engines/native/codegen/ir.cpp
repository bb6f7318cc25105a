#include "engines/native/codegen/ir.h"

#include <llvm/Analysis/VectorUtils.h>
#include <llvm/IR/Dominators.h>
#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/InlineAsm.h>
#include <llvm/IR/Module.h>
#include <llvm/TargetParser/Host.h>
#include <llvm/Transforms/Utils/PromoteMemToReg.h>

#include <bit>
#include <cmath>
#include <unordered_map>

#include "base/numbers.h"
#include "engines/native/codegen/ir_builder.h"

namespace fusewright::native::ir {
namespace {

struct Routine {
  llvm::IRBuilder<> builder;
  llvm::Function* function;
  const Target& target;
  std::vector<llvm::AllocaInst*> variables;
  std::unordered_map<llvm::Value*, llvm::Value*> spread_scalars;
};

thread_local Routine* current = nullptr;

llvm::Type* element_type(DType type) {
  if (type == DType::Bool) return builder().getInt1Ty();
  if (type == DType::Float16) return builder().getHalfTy();
  if (type == DType::Float32) return builder().getFloatTy();
  if (type == DType::Float64) return builder().getDoubleTy();
  return builder().getIntNTy(8 * size_of(type));
}

llvm::BasicBlock* new_block() { return llvm::BasicBlock::Create(builder().getContext(), "", current->function); }

void unify(Value& a, Value& b) {
  if (a.type() != b.type()) {
    if (llvm::isa<llvm::Constant>(b.raw()) && b.lanes() == 1 && (b.type() == DType::Int64 || is_float(a.type()))) {
      b = convert(b, a.type());
    } else {
      a = convert(a, b.type());
    }
  }
  const int lanes = std::max(a.lanes(), b.lanes());
  a = spread(a, lanes);
  b = spread(b, lanes);
}

template <class Choice>
Choice by_type(DType type, Choice for_float, Choice for_signed, Choice for_unsigned) {
  if (is_float(type)) return for_float;
  return is_signed_integer(type) ? for_signed : for_unsigned;
}

using Op = llvm::Instruction::BinaryOps;
using Predicate = llvm::CmpInst::Predicate;

Value binary(Value a, Value b, Op for_float, Op for_signed, Op for_unsigned) {
  unify(a, b);
  return {builder().CreateBinOp(by_type(a.type(), for_float, for_signed, for_unsigned), a.raw(), b.raw()), a.type()};
}

Value bitwise(Value a, Value b, Op op) { return binary(a, b, op, op, op); }

Value compare(Value a, Value b, Predicate for_float, Predicate for_signed, Predicate for_unsigned) {
  unify(a, b);
  return {builder().CreateCmp(by_type(a.type(), for_float, for_signed, for_unsigned), a.raw(), b.raw()), DType::Bool};
}

/// Calls a function by name; LLVM recognises its intrinsics that way.
llvm::Value* call(const std::string& name, llvm::Type* result, llvm::ArrayRef<llvm::Value*> operands) {
  std::vector<llvm::Type*> types;
  for (const llvm::Value* operand : operands) types.push_back(operand->getType());
  llvm::Module& module = *current->function->getParent();
  return builder().CreateCall(module.getOrInsertFunction(name, llvm::FunctionType::get(result, types, false)),
                              operands);
}

/// How many lanes a constant mask has set, all of them at its start; zero for any other mask.
int known_lanes(Value mask) {
  const auto* const bits = llvm::dyn_cast_or_null<llvm::Constant>(mask.raw());
  if (bits == nullptr || mask.lanes() == 1) return 0;
  int count = 0;
  for (int lane = 0; lane < mask.lanes(); ++lane) {
    if (bits->getAggregateElement(lane)->isOneValue() && count++ != lane) return 0;
  }
  return count;
}

Value count_lanes(Value mask) {
  llvm::Value* const bits = builder().CreateBitCast(mask.raw(), builder().getIntNTy(mask.lanes()));
  return intrinsic("ctpop", {{Value(builder().CreateZExt(bits, builder().getInt64Ty()), DType::Int64)}});
}

/// Stores fewer than all lanes, by one plain store for each bit of `count`.
void store_first_lanes(Address address, Value value, Value count) {
  for (int half = value.lanes() / 2; half > 0; half /= 2) {
    const Value is_due = (count & half) > 0;
    const Value lower = take_lanes(value, 0, half);
    const Value done = count & (-2 * half);
    when(is_due, [&] { store(address + done * static_cast<int64_t>(size_of(value.type())), lower); });
    value = select(is_due, take_lanes(value, half, half), lower);
  }
}

llvm::Align alignment_of(Address address, DType type) {
  return llvm::Align(std::max(address.alignment(), size_of(type)));
}

std::vector<Value> spread_alike(std::span<const Value> operands) {
  Value widest = operands[0];
  for (Value operand : operands) unify(widest, operand);
  std::vector<Value> alike(operands.begin(), operands.end());
  for (Value& operand : alike) unify(widest, operand);
  return alike;
}

/// NaN gives zero. LLVM's saturating intrinsics would work lane by lane.
Value saturate(Value x, DType type) {
  if (x.type() == DType::Float16) x = convert(x, DType::Float32);
  const bool is_signed = is_signed_integer(type);
  const int bits = 8 * static_cast<int>(size_of(type)) - (is_signed ? 1 : 0);
  const double end = std::ldexp(1.0, bits);
  const Value lowest = constant(x.type(), is_signed ? -end : 0);
  const Value low = max(is_signed ? select(equal(x, x), x, constant(x.type(), 0)) : x, lowest);
  if (x.type() == DType::Float32 && size_of(type) < kWord) {
    const Value clamped = min(low, constant(x.type(), end - 1));
    return convert({builder().CreateFPToSI(clamped.raw(), llvm_type(DType::Int32, x.lanes())), DType::Int32}, type);
  }
  const auto op = is_signed ? llvm::Instruction::FPToSI : llvm::Instruction::FPToUI;
  const Value whole(builder().CreateCast(op, low.raw(), llvm_type(type, x.lanes())), type);
  return select(low < constant(x.type(), end), whole,
                integer_constant(type, static_cast<int64_t>(UINT64_MAX >> (64 - bits))));
}

}  // namespace

llvm::IRBuilder<>& builder() { return current->builder; }

llvm::Type* llvm_type(DType type, int lanes) {
  return lanes == 1 ? element_type(type) : llvm::FixedVectorType::get(element_type(type), lanes);
}

void build_function(llvm::Function& function, const Target& target, const std::function<void()>& body) {
  Routine routine{llvm::IRBuilder<>(function.getContext()), &function, target};
  current = &routine;
  builder().SetInsertPoint(new_block());
  body();
  current = nullptr;
  llvm::DominatorTree dominators(function);
  llvm::PromoteMemToReg(routine.variables, dominators);
}

void define_routine(llvm::Module& module, const Target& target, const std::function<void()>& body) {
  llvm::LLVMContext& context = module.getContext();
  auto* const type =
      llvm::FunctionType::get(llvm::Type::getInt64Ty(context), {llvm::PointerType::get(context, 0)}, false);
  llvm::Function& function = *llvm::Function::Create(type, llvm::Function::ExternalLinkage, kRoutineName, module);
  function.addFnAttr(llvm::Attribute::NoUnwind);
  static const llvm::StringRef kHostCpu = llvm::sys::getHostCPUName();
  function.addFnAttr("tune-cpu", kHostCpu);
  function.addFnAttr("prefer-vector-width", std::to_string(32 * target.lanes));
  function.addFnAttr("min-legal-vector-width", std::to_string(32 * target.lanes));
  build_function(function, target, [&] {
    body();
    builder().CreateRet(builder().getInt64(0));
  });
}

const Target& target() { return current->target; }

Value::Value(int64_t number) : Value(integer_constant(DType::Int64, number)) {}
Value::Value(float number) : Value(constant(DType::Float32, number)) {}
Value::Value(double number) : Value(constant(DType::Float64, number)) {}

int Value::lanes() const {
  const auto* const vector = llvm::dyn_cast<llvm::FixedVectorType>(raw_->getType());
  return vector == nullptr ? 1 : static_cast<int>(vector->getNumElements());
}

std::optional<int64_t> Value::known() const {
  const auto* const number = llvm::dyn_cast<llvm::ConstantInt>(raw_);
  return number == nullptr || lanes() != 1 ? std::nullopt : std::optional(number->getSExtValue());
}

Value constant(DType type, double number) {
  if (!is_float(type)) return integer_constant(type, static_cast<int64_t>(number));
  return {llvm::ConstantFP::get(element_type(type), number), type};
}

Value integer_constant(DType type, int64_t number) {
  return {builder().CreateTrunc(builder().getInt64(number), element_type(type)), type};
}

Value operator+(Value a, Value b) { return binary(a, b, Op::FAdd, Op::Add, Op::Add); }
Value operator-(Value a, Value b) { return binary(a, b, Op::FSub, Op::Sub, Op::Sub); }
Value operator*(Value a, Value b) { return binary(a, b, Op::FMul, Op::Mul, Op::Mul); }
Value operator/(Value a, Value b) { return binary(a, b, Op::FDiv, Op::SDiv, Op::UDiv); }
Value operator%(Value a, Value b) { return binary(a, b, Op::SRem, Op::SRem, Op::URem); }
Value operator&(Value a, Value b) { return bitwise(a, b, Op::And); }
Value operator|(Value a, Value b) { return bitwise(a, b, Op::Or); }
Value operator^(Value a, Value b) { return bitwise(a, b, Op::Xor); }
Value operator<<(Value a, Value b) { return bitwise(a, b, Op::Shl); }
Value operator>>(Value a, Value b) { return binary(a, b, Op::AShr, Op::AShr, Op::LShr); }
Value operator~(Value a) { return {builder().CreateNot(a.raw()), a.type()}; }
Value operator-(Value a) { return is_float(a.type()) ? Value(builder().CreateFNeg(a.raw()), a.type()) : 0 - a; }

Value operator<(Value a, Value b) {
  return compare(a, b, Predicate::FCMP_OLT, Predicate::ICMP_SLT, Predicate::ICMP_ULT);
}
Value operator<=(Value a, Value b) {
  return compare(a, b, Predicate::FCMP_OLE, Predicate::ICMP_SLE, Predicate::ICMP_ULE);
}
Value equal(Value a, Value b) { return compare(a, b, Predicate::FCMP_OEQ, Predicate::ICMP_EQ, Predicate::ICMP_EQ); }

Value select(Value condition, Value if_true, Value if_false) {
  unify(if_true, if_false);
  const int lanes = std::max(condition.lanes(), if_true.lanes());
  // A scalar condition would become a branch.
  return {builder().CreateSelect(spread(condition, lanes).raw(), spread(if_true, lanes).raw(),
                                 spread(if_false, lanes).raw()),
          if_true.type()};
}

Value multiply_add(Value a, Value b, Value c) { return intrinsic("fmuladd", {{a, b, c}}); }

Value intrinsic(std::string_view name, std::span<const Value> operands) {
  const std::vector<Value> alike = spread_alike(operands);
  std::vector<llvm::Value*> raw(alike.size());
  std::ranges::transform(alike, raw.begin(), &Value::raw);
  const llvm::Intrinsic::ID id = llvm::Intrinsic::lookupIntrinsicID("llvm." + std::string(name));
  return {builder().CreateIntrinsic(id, {raw[0]->getType()}, raw), alike[0].type()};
}

Value target_intrinsic(std::string_view name, DType result, std::span<const Value> operands) {
  llvm::Function* const callee = llvm::Intrinsic::getOrInsertDeclaration(
      current->function->getParent(), llvm::Intrinsic::lookupIntrinsicID("llvm." + std::string(name)));
  std::vector<llvm::Value*> raw;
  for (const Value operand : operands)
    raw.push_back(builder().CreateBitCast(operand.raw(), callee->getArg(raw.size())->getType()));
  return {builder().CreateCall(callee, raw), result};
}

Value scale_by_power_of_two(Value x, Value n) {
  constexpr int kCurrentRounding = 4;
  std::vector<llvm::Value*> parts;
  for (int first = 0; first < x.lanes(); first += target().lanes) {
    llvm::Value* const part = take_lanes(x, first, target().lanes).raw();
    parts.push_back(call("llvm.x86.avx512.mask.scalef.ps.512", part->getType(),
                         {part, take_lanes(n, first, target().lanes).raw(), part, builder().getInt16(UINT16_MAX),
                          builder().getInt32(kCurrentRounding)}));
  }
  return {parts.size() == 1 ? parts[0] : llvm::concatenateVectors(builder(), parts), x.type()};
}

Value convert(Value x, DType type) {
  if (x.type() == type) return x;
  if (type == DType::Bool) return ~equal(x, constant(x.type(), 0));
  if (is_float(x.type()) && !is_float(type)) return saturate(x, type);
  llvm::Type* const result = llvm_type(type, x.lanes());
  const auto op = llvm::CastInst::getCastOpcode(x.raw(), is_signed_integer(x.type()), result, is_signed_integer(type));
  return {builder().CreateCast(op, x.raw(), result), type};
}

Value reinterpret(Value x, DType type) {
  const auto lanes = static_cast<int>(x.lanes() * size_of(x.type()) / size_of(type));
  return {builder().CreateBitCast(x.raw(), llvm_type(type, lanes)), type};
}

Value spread(Value x, int lanes) {
  if (x.lanes() == lanes) return x;
  auto* const source = llvm::dyn_cast<llvm::Instruction>(x.raw());
  if (source == nullptr || source->getParent() == builder().GetInsertBlock() || size_of(x.type()) != kWord ||
      lanes % target().lanes != 0) {
    return {builder().CreateVectorSplat(lanes, x.raw()), x.type()};
  }
  // One register is filled where the scalar is made, since the back end would leave that inside a nested loop.
  // All uses share it, or a comparison and a selection with it would not be seen as a minimum or maximum.
  llvm::Value*& filled = current->spread_scalars[source];
  if (filled == nullptr) {
    llvm::IRBuilder<> at_source(source->getParent(), source->getInsertionPointAfterDef().value());
    filled = at_source.CreateVectorSplat(target().lanes, source);
  }
  const std::vector<llvm::Value*> copies(lanes / target().lanes, filled);
  return {copies.size() == 1 ? copies[0] : llvm::concatenateVectors(builder(), copies), x.type()};
}

Value lane_numbers(DType type, int lanes) {
  return lanes == 1 ? constant(type, 0) : Value(builder().CreateStepVector(llvm_type(type, lanes)), type);
}

Value join_lanes(std::span<const Value> scalars) {
  Value joined = spread(scalars[0], static_cast<int>(scalars.size()));
  for (size_t lane = 1; lane < scalars.size(); ++lane) {
    joined = {builder().CreateInsertElement(joined.raw(), scalars[lane].raw(), lane), joined.type()};
  }
  return joined;
}

Value take_lanes(Value x, int first, int count) {
  if (count == x.lanes()) return x;
  if (count == 1) return {builder().CreateExtractElement(x.raw(), first), x.type()};
  return {builder().CreateShuffleVector(x.raw(), llvm::createSequentialMask(first, count, 0)), x.type()};
}

Value any_lane(Value mask) {
  return mask.lanes() == 1 ? mask : Value(builder().CreateOrReduce(mask.raw()), DType::Bool);
}

Address Address::operator+(Value bytes) const { return Address(builder().CreatePtrAdd(raw_, bytes.raw())); }

Address arguments() { return Address(current->function->getArg(0)); }
Value argument(size_t offset) { return load(arguments() + static_cast<int64_t>(offset), DType::Int64); }
Address address_argument(size_t offset) { return load_address(arguments() + static_cast<int64_t>(offset)); }

Value load(Address address, DType type, int lanes, Value mask) {
  if (type == DType::Bool) return convert(load(address, DType::UInt8, lanes, mask), DType::Bool);
  llvm::Type* const result = llvm_type(type, lanes);
  llvm::Value* const zeros = llvm::Constant::getNullValue(result);
  const llvm::Align alignment = alignment_of(address, type);
  if (address.raw()->getType()->isVectorTy()) {
    return {builder().CreateMaskedGather(result, address.raw(), alignment, mask.raw(), zeros), type};
  }
  if (mask) return {builder().CreateMaskedLoad(result, address.raw(), alignment, mask.raw(), zeros), type};
  return {builder().CreateAlignedLoad(result, address.raw(), alignment), type};
}

Value load_spread(Address address, DType type) {
  if (!target().has_spare_adders) return spread(load(address, type), target().lanes);
  // On Zen 4, vbroadcastss takes a turn on an arithmetic pipe and vpbroadcastd does not. LLVM would pick the former.
  auto* const signature = llvm::FunctionType::get(llvm_type(type, target().lanes), {builder().getPtrTy()}, false);
  llvm::CallInst* const load =
      builder().CreateCall(llvm::InlineAsm::get(signature, "vpbroadcastd $1, $0", "=v,*m", false), {address.raw()});
  load->addParamAttr(0, llvm::Attribute::get(builder().getContext(), llvm::Attribute::ElementType, element_type(type)));
  return {load, type};
}

Address load_address(Address address) { return Address(builder().CreateLoad(builder().getPtrTy(), address.raw())); }

void store(Address address, Value value, Value mask) {
  if (value.type() == DType::Bool) value = convert(value, DType::UInt8);
  const llvm::Align alignment = alignment_of(address, value.type());
  if (address.raw()->getType()->isVectorTy()) {
    builder().CreateMaskedScatter(value.raw(), address.raw(), alignment, mask.raw());
  } else if (const int lanes = known_lanes(mask); lanes > 0 && !target().has_masks_for_all_types()) {
    for (int done = 0, count = 0; done < lanes; done += count) {
      count = static_cast<int>(std::bit_floor(static_cast<unsigned>(lanes - done)));
      store(address + done * static_cast<int64_t>(size_of(value.type())), take_lanes(value, done, count));
    }
  } else if (lanes % 2 == 1 && value.type() != DType::Float32) {
    // LLVM 22 writes a whole wide element for a narrowing store whose mask is known to have one lane.
    store(address + (lanes - 1) * static_cast<int64_t>(size_of(value.type())), take_lanes(value, lanes - 1, 1));
    if (lanes > 1) store(address, value, lane_numbers(DType::Int32, value.lanes()) < lanes - 1);
  } else if (mask && mask.lanes() > 1 && !target().has_masks_for_all_types()) {
    const Value count = count_lanes(mask);
    choose(count < mask.lanes(), [&] { store_first_lanes(address, value, count); }, [&] { store(address, value); });
  } else if (mask) {
    builder().CreateMaskedStore(value.raw(), address.raw(), alignment, mask.raw());
  } else {
    builder().CreateAlignedStore(value.raw(), address.raw(), alignment);
  }
}

void store_past_cache(Address address, Value value) {
  if (value.type() == DType::Bool) value = convert(value, DType::UInt8);
  const Value place(builder().CreatePtrToInt(address.raw(), builder().getInt64Ty()), DType::Int64);
  const auto past_cache = [&] {
    llvm::MDNode* const yes =
        llvm::MDNode::get(builder().getContext(), llvm::ConstantAsMetadata::get(builder().getInt32(1)));
    builder()
        .CreateAlignedStore(value.raw(), address.raw(), llvm::Align(kCacheLine))
        ->setMetadata(llvm::LLVMContext::MD_nontemporal, yes);
  };
  choose(equal(place & (kCacheLine - 1), 0), past_cache, [&] { store(address, value); });
}

void finish_stores_past_cache() {
#ifdef __x86_64__  // Elsewhere they are ordered as any stores are.
  call("llvm.x86.sse.sfence", builder().getVoidTy(), {});
#endif
}

void prefetch(Address address, CacheLevel level) {
  const int locality = level == CacheLevel::First ? 3 : 2;
  builder().CreateIntrinsic(
      llvm::Intrinsic::prefetch, {builder().getPtrTy()},
      {address.raw(), builder().getInt32(0), builder().getInt32(locality), builder().getInt32(1)});
}

Variable::Variable(Value initial) : initial_(initial) {
  llvm::BasicBlock& entry = current->function->getEntryBlock();
  current->variables.push_back(llvm::IRBuilder<>(&entry, entry.begin()).CreateAlloca(initial.raw()->getType()));
  slot_ = current->variables.back();
  set(initial);
}

Value Variable::get() const { return {builder().CreateLoad(initial_.raw()->getType(), slot_), initial_.type()}; }
void Variable::set(Value value) const { builder().CreateStore(spread(value, initial_.lanes()).raw(), slot_); }

void when(Value condition, const std::function<void()>& body) {
  choose(condition, body, [] {});
}

void choose(Value condition, const std::function<void()>& if_true, const std::function<void()>& if_false) {
  if (const std::optional<int64_t> known = condition.known()) {
    (*known != 0 ? if_true : if_false)();
    return;
  }
  const std::array branches{std::pair(new_block(), &if_true), std::pair(new_block(), &if_false)};
  llvm::BasicBlock* const after = new_block();
  builder().CreateCondBr(condition.raw(), branches[0].first, branches[1].first);
  for (const auto& [block, body] : branches) {
    builder().SetInsertPoint(block);
    (*body)();
    builder().CreateBr(after);
  }
  builder().SetInsertPoint(after);
}

void while_loop(const std::function<Value()>& condition, const std::function<void()>& body) {
  // The test stands at the bottom, as no pass will move it there.
  when(condition(), [&] {
    llvm::BasicBlock* const top = new_block();
    builder().CreateBr(top);
    builder().SetInsertPoint(top);
    body();
    const Value again = condition();
    llvm::BasicBlock* const after = new_block();
    builder().CreateCondBr(again.raw(), top, after);
    builder().SetInsertPoint(after);
  });
}

void for_loop(Value begin, Value end, Value step, const std::function<void(Value)>& body) {
  if (const std::optional<int64_t> once = (end - begin <= step).known(); once && *once != 0) {
    when(begin < end, [&] { body(begin); });
    return;
  }
  const Variable index(begin);
  while_loop([&] { return index.get() < end; },
             [&] {
               const Value present = index.get();
               body(present);
               index.set({builder().CreateNSWAdd(present.raw(), step.raw()), DType::Int64});
             });
}

void leave(Value result) {
  builder().CreateRet(result.raw());
  builder().SetInsertPoint(new_block());
}

}  // namespace fusewright::native::ir
