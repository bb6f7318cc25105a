#include "engines/xla/stablehlo/elementwise.h"

#include <cmath>
#include <map>
#include <numbers>
#include <numeric>

#include "base/number_formats.h"
#include "primitives/elements.h"

namespace fusewright::xla {
namespace {

using prim::ScalarOp;

constexpr int kDoubleFractionBits = 52;
constexpr int kDoubleBias = 1023;

/// The op that means just the same, if its name is not ours.
std::string_view op_for(ScalarOp op) {
  using enum ScalarOp;
  static const std::map<ScalarOp, std::string_view> kNames = {
      {Neg, "negate"},
      {Round, "round_nearest_even"},
      {Exp, "exponential"},
      {Sigmoid, "logistic"},
      {Expm1, "exponential_minus_one"},
      {Log1p, "log_plus_one"},
      {Sin, "sine"},
      {Cos, "cosine"},
      {Asin, "chlo.asin"},
      {Acos, "chlo.acos"},
      {Atan, "chlo.atan"},
      {Sinh, "chlo.sinh"},
      {Cosh, "chlo.cosh"},
      {Asinh, "chlo.asinh"},
      {Acosh, "chlo.acosh"},
      {Atanh, "chlo.atanh"},
      {Sub, "subtract"},
      {Mul, "multiply"},
      {Div, "divide"},
      {Rem, "remainder"},
      {Pow, "power"},
      {Min, "minimum"},
      {Max, "maximum"},
      {ShiftLeft, "shift_left"},
      {ShiftRight, "shift_right_logical"},
  };
  const auto found = kNames.find(op);
  return found != kNames.end() ? found->second : prim::name_of(op);
}

Value log_add_exp(const Value& a, const Value& b) {
  const Value larger = apply("maximum", {a, b});
  const Value ratio = apply("exponential", {apply("minimum", {a, b}) - larger});
  return select(compare(a, "EQ", b), a + like(a, std::numbers::ln2), larger + apply("log_plus_one", {ratio}));
}

Value clamp(const Value& x, double lowest, double highest) {
  return apply("minimum", {apply("maximum", {x, like(x, lowest)}), like(x, highest)});
}

/// XLA's own stops short of one, by which a GELU of a large negative number would grow without bound.
Value error_function(const Value& x) {
  constexpr double kRoundsToOne = 3.9;
  Value near = apply("chlo.erf", {x});
  if (x.type != DType::Float32) return near;
  return select(compare(apply("abs", {x}), "GT", like(x, kRoundsToOne)), apply("sign", {x}), near);
}

/// The numbers that the bytes of a short type stand for.
Value decode(const Value& x) {
  Tensor bytes(DType::UInt8, {int64_t{1} << bits_of(x.type)});
  const std::span<uint8_t> all = bytes.as<uint8_t>();
  std::iota(all.begin(), all.end(), 0);
  const std::vector<double> numbers = prim::elements_of<double>({x.type, bytes.shape(), bytes.data()});
  const Tensor table =
      prim::tensor_of<double>(is_float(x.type) ? DType::Float64 : DType::Int32, bytes.shape(), numbers);
  const Value codes = convert(x, DType::Int32);
  return take(constant(*x.function, table), apply("and", {codes, like(codes, static_cast<double>(all.back()))}), 0);
}

/// The unbiased exponent of a float64, as one.
Value exponent_of(const Value& x) {
  const Value bits = bitcast(apply("abs", {x}), DType::Int64);
  const Value biased = apply("shift_right_logical", {bits, like(bits, kDoubleFractionBits)});
  return convert(biased, x.type) - like(x, kDoubleBias);
}

Value power_of_two(const Value& exponent) {
  const Value biased = convert(exponent + like(exponent, kDoubleBias), DType::Int64);
  return bitcast(apply("shift_left", {biased, like(biased, kDoubleFractionBits)}), DType::Float64);
}

/// The bits, as a number, of the float of this format that is nearest to a float64.
Value nearest_float(const Value& x, const FloatFormat& format) {
  const Value least = like(x, format.min_exponent());
  const Value exponent = clamp(exponent_of(x), format.min_exponent(), 1 << format.exponent_bits);
  const Value scale = power_of_two(like(x, format.fraction_bits) - exponent);
  const Value significand = apply("round_nearest_even", {apply("abs", {x}) * scale});
  const Value finite = clamp((exponent - least) * like(x, format.unit()) + significand, 0, format.overflow());
  const Value code = select(compare(x, "NE", x), like(x, format.nan()), finite);
  const Value bits = bitcast(x, DType::Int64);
  Value is_negative = compare(bits, "LT", like(bits, 0));
  if (format.specials == FloatFormat::Specials::NanForZero)
    is_negative = apply("and", {is_negative, compare(code, "NE", like(x, 0))});
  const Value byte = convert(code, DType::UInt8);
  return select(is_negative, apply("or", {byte, like(byte, format.sign_bit())}), byte);
}

Value encode(const Value& x, DType type) {
  constexpr int kFloatBias = 127;
  if (type == DType::Float8E8M0) {
    const Value exponent = exponent_of(convert(x, DType::Float64));
    return convert(clamp(exponent + like(exponent, kFloatBias), 0, UINT8_MAX), type);
  }
  if (is_float(type)) return convert(nearest_float(convert(x, DType::Float64), format_of(type)), type);
  const int mask = (1 << bits_of(type)) - 1;
  const int lowest = is_signed_integer(type) ? -(mask + 1) / 2 : 0;
  Value whole = convert(x, DType::Int32);
  if (is_float(x.type)) whole = clamp(whole, lowest, lowest + mask);
  return convert(apply("and", {whole, like(whole, mask)}), type);
}

bool is_short(DType type) { return is_storage_type(type) && size_of(type) == 1; }

}  // namespace

Value map(ScalarOp op, const Values& operands) {
  const Value& a = operands.front();
  const Value& b = operands.back();
  if (op == ScalarOp::Select) return select(a, operands[1], b);
  if (op == ScalarOp::Equal) return compare(a, "EQ", b);
  if (op == ScalarOp::Less) return compare(a, "LT", b);
  if (op == ScalarOp::LessEqual) return compare(a, "LE", b);
  if (op == ScalarOp::Erf) return error_function(a);
  if (op == ScalarOp::LogAddExp) return log_add_exp(a, b);
  if (op == ScalarOp::Abs && !is_float(a.type) && !is_signed_integer(a.type)) return a;
  Value result = apply(op_for(op), operands);
  if ((op != ScalarOp::Div && op != ScalarOp::Rem) || is_float(a.type)) return result;
  const Value zero = like(a, 0);
  return select(compare(b, "EQ", zero), zero, result);
}

Value cast(const Value& x, DType type) {
  if (is_short(x.type)) return cast(decode(x), type);
  return is_short(type) ? encode(x, type) : convert(x, type);
}

std::string combiner(Function& function, ScalarOp op, DType type) {
  // On a CPU, XLA's own maximum takes several times as long in a reduction when it has to keep NaN.
  const bool selects = (op == ScalarOp::Max || op == ScalarOp::Min) && is_float(type) && function.device().is_cpu();
  return function.region({type, type}, [=](const Values& pair) {
    if (!selects) return map(op, pair);
    const Value& a = pair[0];
    const Value wins = compare(a, op == ScalarOp::Max ? "GT" : "LT", pair[1]);
    return select(apply("or", {wins, compare(a, "NE", a)}), a, pair[1]);
  });
}

Value identity_of(Function& function, ScalarOp op, DType type) {
  if (op == ScalarOp::Add || op == ScalarOp::Mul) return scalar(function, type, op == ScalarOp::Mul ? 1 : 0);
  if (type == DType::Bool) return scalar(function, type, op == ScalarOp::Min ? 1 : 0);
  return scalar(function, type, op == ScalarOp::Min ? INFINITY : -INFINITY);
}

}  // namespace fusewright::xla
