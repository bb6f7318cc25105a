#pragma once

#include "engines/native/gpu/codegen/threads.h"
#include "engines/native/loops/layout.h"

namespace fusewright::native::gpu {

/// A whole number that the sizes decide. Unlike arithmetic on a `Dim`, it adds nothing to a finished variant.
class Number {
 public:
  using Formula = std::function<int64_t(const SizeValues&)>;

  // NOLINTBEGIN(google-explicit-constructor): sizes and integers are numbers.
  Number(Dim dim) : dim_(dim) {}
  Number(int64_t value) : dim_(value) {}
  // NOLINTEND(google-explicit-constructor)
  Number(const Number& a, const Number& b, int64_t (*operation)(int64_t, int64_t));

  int64_t operator()(const SizeValues& sizes) const { return dim_ ? sizes(*dim_) : formula_(sizes); }
  /// If it is the same for all sizes.
  std::optional<int64_t> known() const {
    return dim_ && dim_->is_static() ? std::optional(dim_->hint()) : std::nullopt;
  }
  bool is_same_dim(const Number& other) const { return dim_ && dim_ == other.dim_; }

 private:
  std::optional<Dim> dim_;
  Formula formula_;
};

Number times(const Number& a, const Number& b);
/// How many parts of this size cover the count.
Number parts_of(const Number& count, const Number& size);

/// How a binding fills one word of a launch's parameters: with what `source` names, plus `number`.
struct Parameter {
  enum class Source : uint8_t {
    Nothing,
    Buffer,   ///< The address of buffer `index`.
    Scratch,  ///< Those of the launch's kernel `index`, as are the next two.
    Counters,
    FirstBlock,
    Zeros,
    FaultRecord,
    Check,  ///< What tells the launch's check `index` from all others of the plan.
  };
  Source source;
  int index;
  Number number;
};

/// What a failed check of an index leaves in the host's memory, by one store.
struct FaultRecord {
  static constexpr int kExtentBits = 41;

  int64_t index;
  uint64_t check_and_extent;  ///< Zero until then. The extent lies in the low bits.
};

/// What a launch's code expects of a binding.
struct Signature {
  std::vector<Parameter> parameters;
  std::vector<std::string> checks;  ///< The node to blame for each.
};

/// Gives one kernel of a launch its parameters and its arithmetic on indices. What is static is compiled in.
class Emitter {
 public:
  /// `part` is the kernel's place in the launch. `index_type` is int32 or int64.
  Emitter(Signature& signature, const Machine& machine, int part, DType index_type)
      : signature_(signature), machine_(machine), part_(part), index_type_(index_type) {}

  Value thread() const { return ir::convert(thread_index(), index_type_); }
  /// Counted from the kernel's first.
  Value block();
  /// Must precede every access to memory but the reading of constants.
  void wait_for_inputs() const;

  Value word(const Parameter& parameter);
  /// As an int64.
  Value wide(const Number& number);
  /// In the type of indices.
  Value size(const Number& number) { return ir::convert(wide(number), index_type_); }

  struct Division {
    Value quotient;
    Value remainder;
  };
  /// For an index that is not negative.
  Division divide(Value index, const Number& divisor);
  /// One for each extent, outermost first. The index must be below their product.
  std::vector<Value> digits(Value index, std::span<const Number> extents);
  /// In elements.
  Value offset(const Layout& layout, Value index);

  Address buffer(BufferId buffer, const Number& offset, DType type);
  Address scratch() { return address_of(Parameter::Source::Scratch); }
  Address counter(Value index) { return element(address_of(Parameter::Source::Counters), index, DType::UInt32); }
  /// Reads as zeros, for a vector.
  Address zeros() { return address_of(Parameter::Source::Zeros); }
  static Address element(Address base, Value offset, DType type);

  /// Makes the run end in an `Error` that names the node. Both values are int64.
  void report_bad_index(const std::string& origin, Value index, Value extent);

 private:
  struct Divisor {
    Number number;
    Value multiplier;
    Value shift;
  };

  Address address_of(Parameter::Source source) { return global_address(word({source, part_, 0})); }

  Signature& signature_;
  const Machine& machine_;
  int part_;
  DType index_type_;
  std::vector<std::pair<Parameter, Value>> words_;
  std::vector<Divisor> divisors_;
};

}  // namespace fusewright::native::gpu
