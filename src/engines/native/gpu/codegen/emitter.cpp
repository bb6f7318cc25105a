#include "engines/native/gpu/codegen/emitter.h"

#include <algorithm>
#include <bit>

#include "engines/native/gpu/codegen/ptx.h"

namespace fusewright::native::gpu {
namespace {

using Source = Parameter::Source;

// An index below 2^31, times this multiplier and shifted by this much, is its quotient.
int64_t shift_for(int64_t divisor, int64_t /*unused*/) {
  return 31 + std::bit_width(static_cast<uint32_t>(divisor - 1));
}
int64_t multiplier_for(int64_t divisor, int64_t /*unused*/) {
  return ceil_div(int64_t{1} << shift_for(divisor, 0), std::max<int64_t>(divisor, 1));
}

}  // namespace

Number::Number(const Number& a, const Number& b, int64_t (*operation)(int64_t, int64_t)) {
  if (a.known() && b.known()) {
    dim_ = operation(*a.known(), *b.known());
  } else {
    formula_ = [a, b, operation](const SizeValues& sizes) { return operation(a(sizes), b(sizes)); };
  }
}

Number times(const Number& a, const Number& b) {
  if (a.known() == 1 || b.known() == 1) return a.known() == 1 ? b : a;
  return {a, b, [](int64_t x, int64_t y) { return x * y; }};
}

Number parts_of(const Number& count, const Number& size) {
  return size.known() == 1 ? count : Number(count, size, ceil_div);
}

Value Emitter::block() {
  const Value first = part_ == 0 ? 0 : word({Source::FirstBlock, part_, 0});
  return ir::convert(block_index() - ir::convert(first, DType::Int32), index_type_);
}

void Emitter::wait_for_inputs() const {
  if (!machine_.overlaps_launches()) return;
  wait_for_earlier_launches();
  let_next_launch_start();
}

Value Emitter::word(const Parameter& parameter) {
  for (const auto& [known, value] : words_) {
    if (known.source == parameter.source && known.index == parameter.index &&
        known.number.is_same_dim(parameter.number))
      return value;
  }
  signature_.parameters.push_back(parameter);
  return words_.emplace_back(parameter, add_parameter()).second;
}

Value Emitter::wide(const Number& number) {
  return number.known() ? *number.known() : word({Source::Nothing, 0, number});
}

Emitter::Division Emitter::divide(Value index, const Number& divisor) {
  index = ir::convert(index, index_type_);
  if (divisor.known() == 1) return {index, size(0)};
  const DType natural = index_type_ == DType::Int32 ? DType::UInt32 : DType::UInt64;
  Value quotient;
  if (divisor.known() || index_type_ == DType::Int64) {
    quotient = ir::convert(index, natural) / ir::convert(size(divisor), natural);
  } else {
    auto found =
        std::ranges::find_if(divisors_, [&](const Divisor& known) { return known.number.is_same_dim(divisor); });
    if (found == divisors_.end()) {
      found = divisors_.insert(found, {divisor, wide({divisor, 0, multiplier_for}), wide({divisor, 0, shift_for})});
    }
    const auto widened = [](Value x) { return ir::convert(ir::convert(x, DType::UInt32), DType::UInt64); };
    quotient = (widened(index) * widened(found->multiplier)) >> widened(found->shift);
  }
  quotient = ir::convert(quotient, index_type_);
  return {quotient, index - quotient * size(divisor)};
}

std::vector<Value> Emitter::digits(Value index, std::span<const Number> extents) {
  std::vector<Value> digits(extents.size());
  for (size_t axis = extents.size(); axis-- > 0;) {
    const Division division =
        axis == 0 && extents[0].known() != 1 ? Division{index, index} : divide(index, extents[axis]);
    digits[axis] = division.remainder;
    index = division.quotient;
  }
  return digits;
}

Value Emitter::offset(const Layout& layout, Value index) {
  std::vector<Number> extents;
  for (const Run& run : layout) extents.emplace_back(run.extent);
  Value sum = size(0);
  for (size_t axis = 0; const Value digit : digits(index, extents)) {
    if (const Dim stride = layout[axis++].stride; stride != 0) sum = sum + digit * size(stride);
  }
  return sum;
}

Address Emitter::buffer(BufferId buffer, const Number& offset, DType type) {
  return global_address(word({Source::Buffer, buffer, times(offset, static_cast<int64_t>(size_of(type)))}));
}

Address Emitter::element(Address base, Value offset, DType type) {
  return base + ir::convert(offset, DType::Int64) * static_cast<int64_t>(size_of(type));
}

void Emitter::report_bad_index(const std::string& origin, Value index, Value extent) {
  std::vector<std::string>& checks = signature_.checks;
  const auto check = static_cast<int>(std::ranges::find(checks, origin) - checks.begin());
  if (check == std::ssize(checks)) checks.push_back(origin);
  const Value tag = (word({Source::Check, check, 0}) << FaultRecord::kExtentBits) | extent;
  ir::store(address_of(Source::FaultRecord).aligned_to(sizeof(FaultRecord)), ir::join_lanes({{index, tag}}));
}

}  // namespace fusewright::native::gpu
