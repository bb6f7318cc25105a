// Loads, stores atomics and asynchronous copies.

#include <cstring>

#include "statement.h"

namespace fusewright::emulator {
namespace {

enum class Space : int8_t { Generic = -1, Shared, Local, Parameter, Global, Constant };

/// A generic address has the space, plus one, above an offset of this range, unless it is global.
constexpr uint64_t kWindow = uint64_t{1} << 56;

uint64_t window_of(Space space) { return space < Space::Global ? (static_cast<uint64_t>(space) + 1) * kWindow : 0; }

Space take_space(Statement& statement) {
  if (statement.take("shared::cta")) return Space::Shared;
  return static_cast<Space>(statement.take_one_of({"shared", "local", "param", "global", "const"}));
}

void check_alignment(uint64_t address, size_t bytes) {
  if ((address & (bytes - 1)) != 0) fail("{:#x} is misaligned for {} bytes", address, bytes);
}

/// The memory operand of an instruction.
struct Address {
  Space space;
  int base;
  int64_t offset;
  size_t bytes;

  std::byte* locate(const Warp& warp, int lane) const {
    uint64_t address = warp[base][lane] + offset;
    check_alignment(address, bytes);
    Space actual = space;
    if (space == Space::Generic && address >= kWindow && address < 4 * kWindow) {
      actual = static_cast<Space>(address / kWindow - 1);
      address %= kWindow;
    }
    if (actual == Space::Shared) return within(warp.shared, "shared memory", address);
    if (actual == Space::Parameter) return within(warp.parameters, "parameters", address);
    if (actual != Space::Local) return warp.global->at(address, bytes);
    const size_t size = warp.local.size() / kLanes;
    return within(warp.local.subspan(lane * size, size), "local memory", address);
  }

  /// These spaces take 32-bit addresses too.
  std::byte* within(std::span<std::byte> memory, std::string_view name, uint32_t address) const {
    if (address + bytes > memory.size()) {
      fail("{} bytes at offset {} are outside the {} of {}", bytes, static_cast<int32_t>(address), memory.size(), name);
    }
    return memory.data() + address;
  }
};

template <class Word>
Step transfer(const Statement& statement, Space space, int count) {
  statement.expect_operands(count + 1);
  const bool loads = statement.name == "ld";
  const Address address{space, statement.operands[loads ? count : 0], statement.address_offset(), count * sizeof(Word)};
  std::array<int, 4> values{};
  std::copy_n(statement.operands.begin() + (loads ? 0 : 1), count, values.begin());
  return [=](const Warp& warp, Mask mask) {
    for_each_lane(mask, [&](int lane) {
      auto* words = reinterpret_cast<Word*>(address.locate(warp, lane));
      for (int i = 0; i < count; ++i) {
        if (loads) {
          warp[values[i]][lane] = static_cast<uint64_t>(+words[i]);
        } else {
          words[i] = static_cast<Word>(warp[values[i]][lane]);
        }
      }
    });
  };
}

Step decode_transfer(Statement& statement, Space space, Type type) {
  const int count = 1 << (statement.take_one_of({"v2", "v4"}) + 1);
  if (type.bytes() == 1) return (type.is_signed ? transfer<int8_t> : transfer<uint8_t>)(statement, space, count);
  if (type.bytes() == 2) return (type.is_signed ? transfer<int16_t> : transfer<uint16_t>)(statement, space, count);
  if (type.bytes() == 4) return (type.is_signed ? transfer<int32_t> : transfer<uint32_t>)(statement, space, count);
  return transfer<uint64_t>(statement, space, count);
}

/// What an atomic stores, given what it found and its one or two operands.
using Update = std::function<uint64_t(uint64_t, uint64_t, uint64_t)>;

Update take_update(Statement& statement, Type type) {
  const auto less = [=](uint64_t a, uint64_t b) { return type.rank(a) < type.rank(b); };
  if (type.is_float() && statement.take("add")) {
    return [=](auto old, auto a, auto) { return type.encode(type.decode(old) + type.decode(a)); };
  }
  if (statement.take("add")) return [](auto old, auto a, auto) { return old + a; };
  if (statement.take("or")) return [](auto old, auto a, auto) { return old | a; };
  if (statement.take("exch")) return [](auto, auto a, auto) { return a; };
  if (statement.take("inc")) return [=](auto old, auto a, auto) { return less(old, a) ? old + 1 : 0; };
  if (statement.take("min")) return [=](auto old, auto a, auto) { return std::min(old, a, less); };
  if (statement.take("max")) return [=](auto old, auto a, auto) { return std::max(old, a, less); };
  if (statement.take("cas")) return [=](auto old, auto a, auto b) { return type.rank(old) == type.rank(a) ? b : old; };
  fail("the operation is unknown");
}

Step decode_atomic(Statement& statement, Space space, Type type) {
  if (statement.name == "red") statement.operands.insert(statement.operands.begin(), kSink);
  if (statement.operands.size() == 3) statement.operands.push_back(kSink);
  const auto operands = statement.registers<4>();
  const Address address{space, operands[1], statement.address_offset(), static_cast<size_t>(type.bytes())};
  return [=, update = take_update(statement, type)](const Warp& warp, Mask mask) {
    for_each_lane(mask, [&](int lane) {
      std::byte* place = address.locate(warp, lane);
      uint64_t old = 0;
      std::memcpy(&old, place, address.bytes);
      const uint64_t updated = update(old, warp[operands[2]][lane], warp[operands[3]][lane]);
      std::memcpy(place, &updated, address.bytes);
      warp[operands[0]][lane] = old;
    });
  };
}

/// Only the address is checked: a bulk prefetch must be aligned, and stay inside its allocation.
Step decode_bulk_prefetch(Statement& statement) {
  statement.ignore({"async", "bulk", "L2", "global"});
  return [operands = statement.registers<2>(), offset = statement.address_offset()](const Warp& warp, Mask mask) {
    for_each_lane(mask, [&](int lane) {
      const uint64_t address = warp[operands[0]][lane] + offset;
      const auto bytes = static_cast<uint32_t>(warp[operands[1]][lane]);
      if ((address | bytes) % 16 != 0) fail("{:#x} and {} bytes are not both multiples of 16", address, bytes);
      if (bytes > 0) warp.global->at(address, bytes);
    });
  };
}

/// The target holds poison until a wait covers the copy, so that reading it early, or reusing it late, shows.
Step decode_asynchronous_copy(Statement& statement) {
  if (take_space(statement) != Space::Shared || !statement.take("global")) return nullptr;
  if (statement.operands.size() == 3) statement.operands.push_back(statement.operands.back());
  const auto operands = statement.registers<4>();
  const std::array offsets{statement.address_offset(0), statement.address_offset(1)};
  return [=](const Warp& warp, Mask mask) {
    for_each_lane(mask, [&](int lane) {
      const size_t bytes = warp[operands[2]][lane];
      const auto read = static_cast<uint32_t>(warp[operands[3]][lane]);
      if (bytes > 16 || read > bytes) fail("cannot fill {} bytes from {}", bytes, read);
      std::byte* target = Address{Space::Shared, operands[0], offsets[0], bytes}.locate(warp, lane);
      PendingCopies& pending = warp.pending[lane];
      PendingCopies::Copy copy{target, {}, bytes, pending.committed_groups};
      const uint64_t source = warp[operands[1]][lane] + offsets[1];
      check_alignment(source, bytes);
      if (read > 0) std::copy_n(warp.global->at(source, read), read, copy.data.data());
      std::fill_n(target, bytes, kPoison);
      pending.copies.push_back(copy);
    });
  };
}

Step decode_asynchronous(Statement& statement) {
  const int kind = statement.take_one_of({"commit_group", "wait_group", "wait_all"});
  if (kind < 0) return decode_asynchronous_copy(statement);
  const int allowed = kind == 1 ? statement.registers<1>()[0] : -1;
  return [=](const Warp& warp, Mask mask) {
    for_each_lane(mask, [&](int lane) {
      auto& [copies, committed] = warp.pending[lane];
      if (kind != 1) ++committed;
      if (kind == 0) return;
      const uint64_t left = allowed < 0 ? 0 : warp[allowed][lane];
      auto copy = copies.begin();
      for (; copy != copies.end() && copy->group + left < committed; ++copy) {
        std::copy_n(copy->data.data(), copy->bytes, copy->target);
      }
      copies.erase(copies.begin(), copy);
    });
  };
}

}  // namespace

Step decode_access(Statement& statement) {
  const std::string_view name = statement.name;
  if (name == "cp" && statement.take("prefetch")) return decode_bulk_prefetch(statement);
  if (name != "ld" && name != "st" && name != "cp" && name != "atom" && name != "red" && name != "cvta") return nullptr;
  // One thread runs at a time and there is no cache, so neither orders nor hints matter.
  statement.ignore({"volatile", "weak", "relaxed", "acquire", "release", "acq_rel", "cta", "gpu", "sys"});
  statement.ignore({"nc", "ca", "cg", "cs", "lu", "cv", "wb", "wt"});
  std::erase_if(statement.modifiers, [](auto word) { return word.starts_with("L1::") || word.starts_with("L2::"); });
  if (name == "cp") return statement.take("async") ? decode_asynchronous(statement) : nullptr;
  const Space space = take_space(statement);
  const Type type = statement.take_type();
  if (name == "ld" || name == "st") return decode_transfer(statement, space, type);
  if (name != "cvta") return decode_atomic(statement, space, type);
  const uint64_t shift = statement.take("to") ? -window_of(space) : window_of(space);
  return lanewise(statement, [=](uint64_t address) { return address + shift; });
}

}  // namespace fusewright::emulator
