// Float arithmetic and conversions.

#include <cmath>

#include "statement.h"

namespace fusewright::emulator {
namespace {

using Bits = uint64_t;

/// How an instruction reads and writes floats, by its modifiers.
struct Codec {
  Type type;
  bool flushes;
  bool saturates;
  bool rectifies;

  static Codec take(Statement& statement, Type type) {
    return {type, statement.take("ftz"), statement.take("sat"), statement.take("relu")};
  }

  bool is_plain() const { return type.is_plain_float() && !flushes && !saturates && !rectifies; }
  double read(Bits value) const { return type.decode(flushes ? type.flush(value) : value); }

  Bits write(double value, Rounding rounding = Rounding::NearestEven) const {
    if (saturates) value = value > 0 ? std::min(value, 1.0) : 0;
    if (rectifies && value < 0) value = 0;
    const Bits result = type.encode(value, rounding);
    return flushes ? type.flush(result) : result;
  }
};

/// `function` takes floats or doubles, one for each of `Operands`. A double has digits enough that a narrower type is
/// rounded as if once.
template <class... Operands, class Function>
Step arithmetic(Statement& statement, Type type, Function function) {
  statement.ignore({"rn", "approx", "full"});
  const Codec codec = Codec::take(statement, type);
  if (codec.is_plain()) return lanewise(statement, [=](Operands... x) { return as_bits(function(as_float(x)...)); });
  return lanewise(statement, [=](Operands... x) {
    const Bits low = codec.write(function(codec.read(x)...));
    return type.elements == 1 ? low : low | codec.write(function(codec.read(x >> 16)...)) << 16;
  });
}

Step decode_extreme(Statement& statement, Type type) {
  const bool least = statement.name == "min";
  const bool keeps_nan = statement.take("NaN");
  return arithmetic<Bits, Bits>(statement, type, [=](auto a, auto b) {
    if (std::isnan(a) || std::isnan(b)) return std::isnan(a) == keeps_nan ? a : b;
    return (a == b ? std::signbit(a) : a < b) == least ? a : b;
  });
}

Step decode_comparison(Statement& statement, Type type) {
  // The position has a bit for each of less, equal, greater and unordered.
  const int accepted = statement.take_one_of({"lt", "eq", "le", "gt", "ne", "ge", "num", "nan", "ltu", "equ", "leu",
                                              "gtu", "neu", "geu"}) +
                       1;
  const auto compare = [=](auto a, auto b) { return (accepted & (a < b ? 1 : a == b ? 2 : a > b ? 4 : 8)) != 0; };
  const Codec codec = Codec::take(statement, type);
  if (codec.is_plain()) return lanewise(statement, [=](Bits a, Bits b) { return compare(as_float(a), as_float(b)); });
  statement.expect_operands(type.elements + 2);
  return [=, operands = statement.operands](const Warp& warp, Mask mask) {
    for_each_lane(mask, [&](int lane) {
      const Bits a = warp[operands[type.elements]][lane];
      const Bits b = warp[operands[type.elements + 1]][lane];
      for (int i = 0; i < type.elements; ++i) {
        warp[operands[i]][lane] = compare(codec.read(a >> 16 * i), codec.read(b >> 16 * i));
      }
    });
  };
}

Step decode_test(Statement& statement, Type type) {
  const int test = statement.take_one_of({"finite", "infinite", "number", "notanumber"});
  return lanewise(statement, [=](Bits a) {
    const double x = type.decode(a);
    return test == 0 ? std::isfinite(x) : test == 1 ? std::isinf(x) : std::isnan(x) == (test == 3);
  });
}

double round_to_integer(double value, Rounding rounding) {
  if (rounding == Rounding::NearestEven) return std::nearbyint(value);
  if (rounding == Rounding::TowardZero) return std::trunc(value);
  return rounding == Rounding::Down ? std::floor(value) : std::ceil(value);
}

Bits least_of(Type type) { return type.is_signed ? -type.top_bit() : 0; }
Bits greatest_of(Type type) { return type.is_signed ? type.top_bit() - 1 : type.mask(); }

/// Saturates. NaN gives zero only from a narrower float than float64 to a narrower integer than 64 bits.
Bits to_integer(double value, Type from, Type to) {
  if (std::isnan(value)) return from.bits == 64 || to.bits == 64 ? to.extend(to.top_bit()) : 0;
  const double limit = static_cast<double>(to.top_bit()) * (to.is_signed ? 1 : 2);
  if (value >= limit) return greatest_of(to);
  if (value <= (to.is_signed ? -limit : 0)) return least_of(to);
  return to.is_signed ? static_cast<Bits>(static_cast<int64_t>(value)) : static_cast<Bits>(value);
}

Step convert_integer(Statement& statement, Type from, Type to, Rounding rounding) {
  if (to.is_float()) {
    return lanewise(statement, [=](Bits a) {
      return to.encode(from.is_negative(a), from.is_negative(a) ? -from.extend(a) : from.extend(a), 0, rounding);
    });
  }
  if (!statement.take("sat")) return lanewise(statement, [=](Bits a) { return to.extend(from.extend(a)); });
  return lanewise(statement, [=](Bits a) {
    if (!from.is_negative(a)) return std::min(from.extend(a), greatest_of(to));
    return to.is_signed ? std::max(from.extend(a), least_of(to)) : 0;
  });
}

Step convert_to_tf32(Statement& statement) {
  const int rounding = statement.take_one_of({"rna", "rn", "rz"});
  statement.take("f32");
  return lanewise(statement, [=](uint32_t a) {
    const uint32_t increment = rounding == 0 ? 0x1000 : rounding == 1 ? 0xfff + (a >> 13 & 1) : 0;
    return (std::isnan(as_float(a)) ? 0x7fffffff : a + increment) & ~0x1fffU;
  });
}

}  // namespace

Step decode_float(Statement& statement, Type type) {
  const std::string_view name = statement.name;
  const auto unary = [&](auto function) { return arithmetic<Bits>(statement, type, function); };
  const auto binary = [&](auto function) { return arithmetic<Bits, Bits>(statement, type, function); };
  if (name == "mov" || name == "selp") return decode_integer(statement, {type.bits * type.elements});
  if (name == "add") return binary([](auto a, auto b) { return a + b; });
  if (name == "sub") return binary([](auto a, auto b) { return a - b; });
  if (name == "mul") return binary([](auto a, auto b) { return a * b; });
  if (name == "div") return binary([](auto a, auto b) { return a / b; });
  if (name == "neg") return unary([](auto a) { return -a; });
  if (name == "abs") return unary([](auto a) { return std::abs(a); });
  if (name == "rcp") return unary([](auto a) { return 1 / a; });
  if (name == "sqrt") return unary([](auto a) { return std::sqrt(a); });
  if (name == "rsqrt") return unary([](auto a) { return 1 / std::sqrt(a); });
  if (name == "ex2") return unary([](auto a) { return std::exp2(a); });
  if (name == "lg2") return unary([](auto a) { return std::log2(a); });
  if (name == "min" || name == "max") return decode_extreme(statement, type);
  if (name == "setp") return decode_comparison(statement, type);
  if (name == "testp") return decode_test(statement, type);
  if (name == "fma") {
    return arithmetic<Bits, Bits, Bits>(statement, type, [](auto a, auto b, auto c) { return std::fma(a, b, c); });
  }
  if (name == "copysign") {
    return lanewise(statement, [sign = type.top_bit()](Bits a, Bits b) { return (a & sign) | (b & ~sign); });
  }
  return nullptr;
}

Step decode_conversion(Statement& statement) {
  if (statement.name != "cvt") return nullptr;
  if (statement.take("tf32")) return convert_to_tf32(statement);
  const Type to = statement.take_type();
  const Type from = statement.take_type();
  const int mode = statement.take_one_of({"rn", "rz", "rm", "rp", "rni", "rzi", "rmi", "rpi"});
  const auto rounding = static_cast<Rounding>(std::max(mode, 0) % 4);
  if (!from.is_float()) return convert_integer(statement, from, to, rounding);

  Codec result = Codec::take(statement, to);
  const Codec source{from, result.flushes && from.is_plain_float(), false, false};
  result.flushes = result.flushes && to.is_plain_float();
  const auto read = [=](Bits a) { return mode < 4 ? source.read(a) : round_to_integer(source.read(a), rounding); };
  if (!to.is_float()) return lanewise(statement, [=](Bits a) { return to_integer(read(a), from, to); });

  const double limit = statement.take("satfinite") ? to.decode(to.encode(HUGE_VAL) - 1) : HUGE_VAL;
  const auto convert = [=](Bits a) { return result.write(std::clamp(read(a), -limit, limit), rounding); };
  if (to.elements == 1) return lanewise(statement, convert);
  return lanewise(statement, [=](Bits high, Bits low) { return convert(high) << 16 | convert(low); });
}

}  // namespace fusewright::emulator
