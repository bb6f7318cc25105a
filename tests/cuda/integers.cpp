// Integer arithmetic, logic and moves.

#include "statement.h"

namespace fusewright::emulator {
namespace {

using Bits = uint64_t;

/// Applies `function` to an integer, or to each of a packed pair.
template <class Function>
Step elementwise(const Statement& statement, Type type, Function function) {
  if (type.elements == 1) return lanewise(statement, function);
  return lanewise(statement,
                  [=](Bits a, Bits b) { return (function(a, b) & 0xffff) | function(a >> 16, b >> 16) << 16; });
}

Step decode_move(const Statement& statement, Type type) {
  const std::vector<int>& operands = statement.operands;
  if (operands.size() == 2) return lanewise(statement, [](Bits a) { return a; });
  const int parts = static_cast<int>(operands.size()) - 1;
  const Type part{type.bits / parts};
  if (statement.first_operand_size > 1) {
    return [=](const Warp& warp, Mask mask) {
      for_each_lane(mask, [&](int lane) {
        for (int i = 0; i < parts; ++i) warp[operands[i]][lane] = warp[operands[parts]][lane] >> (i * part.bits);
      });
    };
  }
  return [=](const Warp& warp, Mask mask) {
    Lanes whole{};
    for (int i = 0; i < parts; ++i) {
      for (int lane = 0; lane < kLanes; ++lane)
        whole[lane] |= part.extend(warp[operands[i + 1]][lane]) << (i * part.bits);
    }
    warp.write(operands[0], whole, mask);
  };
}

Bits high_product(Type type, Bits a, Bits b) {
  if (type.bits < 64) return type.extend(a) * type.extend(b) >> type.bits;
  const auto high = static_cast<Bits>(static_cast<unsigned __int128>(a) * b >> 64);
  return high - (type.is_negative(a) ? b : 0) - (type.is_negative(b) ? a : 0);
}

Step decode_product(Statement& statement, Type type) {
  const auto with_addend = [&](auto product) {
    if (statement.name == "mul") return lanewise(statement, product);
    return lanewise(statement, [=](Bits a, Bits b, Bits c) { return product(a, b) + c; });
  };
  if (statement.take("hi")) return with_addend([=](Bits a, Bits b) { return high_product(type, a, b); });
  if (statement.take("wide")) return with_addend([=](Bits a, Bits b) { return type.extend(a) * type.extend(b); });
  return statement.take("lo") ? with_addend([](Bits a, Bits b) { return a * b; }) : nullptr;
}

/// A GPU does not trap on a division by zero.
Bits quotient(Type type, Bits a, Bits b) {
  const auto magnitude = [&](Bits x) { return type.is_negative(x) ? -type.extend(x) : type.extend(x); };
  if (magnitude(b) == 0) return ~Bits{0};
  const Bits result = magnitude(a) / magnitude(b);
  return type.is_negative(a) == type.is_negative(b) ? result : -result;
}

Bits shift_right(Type type, Bits a, uint32_t count) {
  const Bits fill = type.is_negative(a) ? ~Bits{0} : 0;
  return count < 64 ? ((type.extend(a) ^ fill) >> count) ^ fill : fill;
}

Bits shift_left(Bits a, uint32_t count) { return count < 64 ? a << count : 0; }

Bits join(Bits low, Bits high) { return (low & 0xffffffff) | high << 32; }

Step decode_funnel_shift(Statement& statement) {
  const bool left = statement.take_one_of({"l", "r"}) == 0;
  const bool clamp = statement.take_one_of({"clamp", "wrap"}) == 0;
  return lanewise(statement, [=](Bits low, Bits high, uint32_t count) {
    count = clamp ? std::min(count, 32U) : count % 32;
    return left ? join(low, high) << count >> 32 : join(low, high) >> count;
  });
}

Step decode_byte_permutation(Statement& statement) {
  if (statement.take("f4e")) return lanewise(statement, [](Bits a, Bits b, Bits c) { return join(a, b) >> c % 4 * 8; });
  return lanewise(statement, [](Bits a, Bits b, Bits selectors) {
    Bits result = 0;
    for (int i = 0; i < 4; ++i, selectors >>= 4) {
      const Bits byte = join(a, b) >> selectors % 8 * 8 & 0xff;
      result |= ((selectors & 8) != 0 ? byte / 128 * 0xff : byte) << 8 * i;
    }
    return result;
  });
}

Step decode_comparison(Statement& statement, Type type) {
  // The position has a bit for each of less, equal and greater.
  const int accepted = statement.take_one_of({"lt", "eq", "le", "gt", "ne", "ge"}) + 1;
  return lanewise(statement, [=](Bits a, Bits b) {
    return (accepted & (type.rank(a) < type.rank(b) ? 1 : type.rank(a) == type.rank(b) ? 2 : 4)) != 0;
  });
}

Step decode_bit_operation(Statement& statement, Type type) {
  const std::string_view name = statement.name;
  if (name == "and") return lanewise(statement, [](Bits a, Bits b) { return a & b; });
  if (name == "or") return lanewise(statement, [](Bits a, Bits b) { return a | b; });
  if (name == "xor") return lanewise(statement, [](Bits a, Bits b) { return a ^ b; });
  if (name == "not") return lanewise(statement, [](Bits a) { return ~a; });
  if (name == "shl") return lanewise(statement, [](Bits a, uint32_t b) { return shift_left(a, b); });
  if (name == "shr") return lanewise(statement, [=](Bits a, uint32_t b) { return shift_right(type, a, b); });
  if (name == "shf") return decode_funnel_shift(statement);
  if (name == "prmt") return decode_byte_permutation(statement);
  if (name == "popc") return lanewise(statement, [=](Bits a) { return std::popcount(a & type.mask()); });
  if (name == "clz") return lanewise(statement, [=](Bits a) { return type.bits - std::bit_width(a & type.mask()); });
  if (name == "bfe") {
    return lanewise(statement, [=](Bits a, uint8_t start, uint8_t length) -> Bits {
      return length == 0 ? 0 : Type{std::min<int>(length, 64), type.is_signed}.extend(shift_right(type, a, start));
    });
  }
  if (name == "bfi") {
    return lanewise(statement, [](Bits field, Bits base, uint8_t start, uint8_t length) {
      const Bits mask = shift_left(shift_left(1, length) - 1, start);
      return (base & ~mask) | (shift_left(field, start) & mask);
    });
  }
  return nullptr;
}

}  // namespace

Step decode_integer(Statement& statement, Type type) {
  const std::string_view name = statement.name;
  if (name == "add") return elementwise(statement, type, [](Bits a, Bits b) { return a + b; });
  if (name == "min" || name == "max") {
    return elementwise(statement, type, [type, least = name == "min", relu = statement.take("relu")](Bits a, Bits b) {
      const Bits result = (type.rank(a) < type.rank(b)) == least ? a : b;
      return relu && type.is_negative(result) ? 0 : result;
    });
  }
  if (type.elements > 1) return nullptr;
  if (name == "mov") return decode_move(statement, type);
  if (name == "selp") return lanewise(statement, [](Bits a, Bits b, Bits first) { return (first & 1) != 0 ? a : b; });
  if (name == "sub") return lanewise(statement, [](Bits a, Bits b) { return a - b; });
  if (name == "neg") return lanewise(statement, [](Bits a) { return -a; });
  if (name == "abs") return lanewise(statement, [=](Bits a) { return type.is_negative(a) ? -a : a; });
  if (name == "mul" || name == "mad") return decode_product(statement, type);
  if (name == "div") return lanewise(statement, [=](Bits a, Bits b) { return quotient(type, a, b); });
  if (name == "rem") return lanewise(statement, [=](Bits a, Bits b) { return a - quotient(type, a, b) * b; });
  if (name == "setp") return decode_comparison(statement, type);
  return decode_bit_operation(statement, type);
}

}  // namespace fusewright::emulator
