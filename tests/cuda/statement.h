#pragma once

#include <algorithm>
#include <initializer_list>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "base/check.h"
#include "machine.h"
#include "types.h"

namespace fusewright::emulator {

/// An instruction as it is written. Decoding takes the modifiers that it honours, and any that is left is an error.
struct Statement {
  std::string_view name;
  std::vector<std::string_view> modifiers;
  /// Registers, with vectors spread out and an address as its base.
  std::vector<int> operands;
  size_t first_operand_size = 1;
  std::vector<int64_t> address_offsets;

  int64_t address_offset(size_t index = 0) const {
    if (index >= address_offsets.size()) fail("an address is missing");
    return address_offsets[index];
  }

  bool take(std::string_view modifier) { return std::erase(modifiers, modifier) > 0; }

  /// The position in `choices` of the one that is present, or -1.
  int take_one_of(std::initializer_list<std::string_view> choices) {
    const auto* found = std::ranges::find_if(choices, [&](std::string_view choice) { return take(choice); });
    return found == choices.end() ? -1 : static_cast<int>(found - choices.begin());
  }

  void ignore(std::initializer_list<std::string_view> choices) {
    for (const std::string_view choice : choices) take(choice);
  }

  /// The first type that is left.
  Type take_type() {
    const auto found = std::ranges::find_if(modifiers, [](auto word) { return Type::named(word).has_value(); });
    if (found == modifiers.end()) fail("a type is missing");
    const Type type = *Type::named(*found);
    modifiers.erase(found);
    return type;
  }

  template <size_t count>
  std::array<int, count> registers() const {
    expect_operands(count);
    std::array<int, count> result;
    std::ranges::copy(operands, result.begin());
    return result;
  }

  void expect_operands(size_t count) const {
    if (operands.size() != count) fail("{} operands were expected", count);
  }
};

/// The step that sets the first operand to `function` of the others, which it takes as bits.
template <class Function, size_t... index>
Step lanewise(const Statement& statement, Function function, std::index_sequence<index...> /*sources*/ = {}) {
  if constexpr (std::is_invocable_v<Function, decltype(uint64_t{index})...>) {
    return [function, registers = statement.registers<sizeof...(index) + 1>()](const Warp& warp, Mask mask) {
      Lanes result;
      for (int lane = 0; lane < kLanes; ++lane) result[lane] = function(warp[registers[index + 1]][lane]...);
      warp.write(registers[0], result, mask);
    };
  } else {
    return lanewise(statement, function, std::make_index_sequence<sizeof...(index) + 1>());
  }
}

// Each of these gives no step for an instruction that is not of its kind.
Step decode_integer(Statement& statement, Type type);
Step decode_float(Statement& statement, Type type);
Step decode_conversion(Statement& statement);
Step decode_access(Statement& statement);
/// Also sets how `instruction` waits for other threads.
Step decode_collective(Statement& statement, Instruction& instruction);

}  // namespace fusewright::emulator
