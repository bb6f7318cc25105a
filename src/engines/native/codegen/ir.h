#pragma once

#include <concepts>
#include <functional>
#include <optional>
#include <span>
#include <string_view>

#include "engines/native/codegen/target.h"
#include "fusewright/tensor.h"

namespace llvm {
class Module;
class Value;
}  // namespace llvm

/// A small typed language over LLVM IR, in which the generators are written. Each call appends to the routine that
/// `define_routine` is building on this thread.
namespace fusewright::native::ir {

/// Adds `int64_t routine(const void* arguments)` to the module, with what `body` emits. Returns zero unless it leaves.
void define_routine(llvm::Module& module, const Target& target, const std::function<void()>& body);
constexpr std::string_view kRoutineName = "routine";
const Target& target();

/// A scalar or a vector. Where operands differ, a scalar spreads over the lanes and a C++ number takes the other's
/// type.
class Value {
 public:
  Value() = default;
  Value(llvm::Value* raw, DType type) : raw_(raw), type_(type) {}
  // NOLINTBEGIN(google-explicit-constructor): formulas are written with plain numbers.
  Value(int64_t number);
  Value(int number) : Value(int64_t{number}) {}
  Value(float number);
  Value(double number);
  // NOLINTEND(google-explicit-constructor)

  explicit operator bool() const { return raw_ != nullptr; }
  llvm::Value* raw() const { return raw_; }
  DType type() const { return type_; }
  int lanes() const;
  /// The value of a scalar integer that is known while generating.
  std::optional<int64_t> known() const;

 private:
  llvm::Value* raw_ = nullptr;
  DType type_ = DType::Int64;
};

Value constant(DType type, double number);
Value integer_constant(DType type, int64_t number);

Value operator+(Value a, Value b);
Value operator-(Value a, Value b);
Value operator-(Value a);
Value operator*(Value a, Value b);
/// For integers, the caller rules out a zero divisor and overflow.
Value operator/(Value a, Value b);
/// For integers only.
Value operator%(Value a, Value b);
Value operator&(Value a, Value b);
Value operator|(Value a, Value b);
Value operator^(Value a, Value b);
Value operator~(Value a);
Value operator<<(Value a, Value b);
Value operator>>(Value a, Value b);
/// Comparisons with NaN are false.
Value operator<(Value a, Value b);
Value operator<=(Value a, Value b);
inline Value operator>(Value a, Value b) { return b < a; }
inline Value operator>=(Value a, Value b) { return b <= a; }
Value equal(Value a, Value b);
Value select(Value condition, Value if_true, Value if_false);
/// `b` if either is NaN, which is one instruction on x86.
inline Value min(Value a, Value b) { return select(a < b, a, b); }
inline Value max(Value a, Value b) { return select(a > b, a, b); }
/// a * b + c, rounded once where the target can.
Value multiply_add(Value a, Value b, Value c);
/// One of LLVM's intrinsics whose operands and result share one type, such as "sqrt".
Value intrinsic(std::string_view name, std::span<const Value> operands);
/// One of a target's own intrinsics. The operands' bits are taken as whatever it expects.
Value target_intrinsic(std::string_view name, DType result, std::span<const Value> operands);
/// x * 2^n for whole vectors of float32, n being whole. Needs `Target::has_scale_by_power_of_two`.
Value scale_by_power_of_two(Value x, Value n);

/// Converts the number, as `prim::ScalarOp::Cast` does.
Value convert(Value x, DType type);
/// Keeps the bits. A vector may change its number of lanes.
Value reinterpret(Value x, DType type);

Value spread(Value x, int lanes);
/// 0, 1, 2, ...
Value lane_numbers(DType type, int lanes);
Value join_lanes(std::span<const Value> scalars);
/// `count` lanes from `first` on; a scalar if `count` is one.
Value take_lanes(Value x, int first, int count);
Value any_lane(Value mask);

/// A pointer. Arithmetic counts bytes.
class Address {
 public:
  Address() = default;
  explicit Address(llvm::Value* raw, size_t alignment = 1) : raw_(raw), alignment_(alignment) {}
  llvm::Value* raw() const { return raw_; }
  /// With a vector of offsets this gives one address for each lane, which loads gather and stores scatter.
  Address operator+(Value bytes) const;
  /// Promises more than the alignment of an element, which a GPU needs to move a vector at once.
  Address aligned_to(size_t bytes) const { return Address(raw_, bytes); }
  size_t alignment() const { return alignment_; }

 private:
  llvm::Value* raw_ = nullptr;
  size_t alignment_ = 1;
};

/// What the routine was given.
Address arguments();
/// The int64 or pointer at this offset of the routine's arguments.
Value argument(size_t offset);
Address address_argument(size_t offset);
/// Lanes outside a mask are not touched and read as zero. A bool takes a byte in memory.
Value load(Address address, DType type, int lanes = 1, Value mask = {});
/// One 32-bit element in every lane of a vector, by the load that leaves all arithmetic pipes free.
Value load_spread(Address address, DType type);
Address load_address(Address address);
/// Unless the target has masks for all types, a mask's lanes must be the first ones. They then go by plain stores,
/// since a masked one takes AMD's cores with AVX2 as long as ten of those.
void store(Address address, Value value, Value mask = {});
/// Stores whole cache lines. Where the address is that of one, they go to memory without being fetched first.
void store_past_cache(Address address, Value value);
/// Must follow such stores before another thread may read them.
void finish_stores_past_cache();
enum class CacheLevel : uint8_t { First, Second };
/// Never faults.
void prefetch(Address address, CacheLevel level);

/// A value that changes along control flow.
class Variable {
 public:
  explicit Variable(Value initial);
  Value get() const;
  void set(Value value) const;

 private:
  Value initial_;
  llvm::Value* slot_;
};

void when(Value condition, const std::function<void()>& body);
void choose(Value condition, const std::function<void()>& if_true, const std::function<void()>& if_false);
void while_loop(const std::function<Value()>& condition, const std::function<void()>& body);
/// For begin, begin + step, ... while below `end`.
void for_loop(Value begin, Value end, Value step, const std::function<void(Value)>& body);
/// Returns from the routine.
void leave(Value result);

}  // namespace fusewright::native::ir
