// Instructions that the lanes of a warp execute together.

#include "statement.h"

namespace fusewright::emulator {
namespace {

Step decode_shuffle(Statement& statement) {
  const int mode = statement.take_one_of({"up", "down", "bfly", "idx"});
  if (mode < 0 || !statement.take("b32")) return nullptr;
  return [mode, operands = statement.registers<5>()](const Warp& warp, Mask mask) {
    Lanes result;
    for_each_lane(mask, [&](int lane) {
      const auto operand = static_cast<int>(warp[operands[2]][lane] % kLanes);
      const auto clamp = static_cast<int>(warp[operands[3]][lane] % kLanes);
      const auto segment = static_cast<int>((warp[operands[3]][lane] >> 8) % kLanes);
      const int bound = (lane & segment) | (clamp & ~segment);
      int source =
          std::array{lane - operand, lane + operand, lane ^ operand, (lane & segment) | (operand & ~segment)}[mode];
      if (mode == 0 ? source < bound : source > bound) source = lane;
      result[lane] = (mask >> source & 1) != 0 ? warp[operands[1]][source] : ~uint64_t{0};
    });
    warp.write(operands[0], result, mask);
  };
}

Step decode_vote(Statement& statement) {
  const int mode = statement.take_one_of({"all", "any", "uni", "ballot"});
  if (mode < 0) return nullptr;
  statement.take_type();
  return [mode, operands = statement.registers<3>()](const Warp& warp, Mask mask) {
    const Mask votes = warp.holds(operands[1]) & mask;
    Lanes result;
    result.fill(std::array<Mask, 4>{votes == mask, votes != 0, votes == mask || votes == 0, votes}[mode]);
    warp.write(operands[0], result, mask);
  };
}

/// D = A B + C for 16 x 8 results. Lane 4 g + t holds rows g and g + 8 of A, C and D, and column g of B. Each register
/// of A and B has `packed` neighbours along the depth, at place t in one half of it. `element` reads one of them.
template <int packed, class Element>
Step multiply_matrices(const Statement& statement, Element element) {
  return [element, operands = statement.registers<14>()](const Warp& warp, Mask /*mask*/) {
    constexpr int kDepth = 8 * packed;
    const int* d = operands.data();
    const int* a = d + 4;
    const int* b = a + 4;
    const int* c = b + 2;
    std::array<std::array<double, kDepth>, 16> left;
    std::array<std::array<double, 8>, kDepth> right;
    std::array<std::array<double, 8>, 16> sums;
    for (int lane = 0; lane < kLanes; ++lane) {
      const int g = lane / 4;
      const int t = lane % 4;
      for (int i = 0; i < 4; ++i) sums[g + i / 2 * 8][2 * t + i % 2] = as_float(warp[c[i]][lane]);
      for (int j = 0; j < packed; ++j) {
        for (int i = 0; i < 4; ++i)
          left[g + i % 2 * 8][(t + i / 2 * 4) * packed + j] = element(warp[a[i]][lane] >> 16 * j);
        for (int i = 0; i < 2; ++i) right[(t + i * 4) * packed + j][g] = element(warp[b[i]][lane] >> 16 * j);
      }
    }
    for (int row = 0; row < 16; ++row) {
      for (int k = 0; k < kDepth; ++k) {
        for (int column = 0; column < 8; ++column) sums[row][column] += left[row][k] * right[k][column];
      }
    }
    // Tensor cores truncate their sums.
    constexpr uint64_t kFloatDigits = ~uint64_t{0} << 29;
    for (int i = 0; i < 4; ++i) {
      for (int lane = 0; lane < kLanes; ++lane) {
        const auto sum = std::bit_cast<uint64_t>(sums[lane / 4 + i / 2 * 8][lane % 4 * 2 + i % 2]);
        warp[d[i]][lane] = as_bits(static_cast<float>(std::bit_cast<double>(sum & kFloatDigits)));
      }
    }
  };
}

Step decode_matrix_product(Statement& statement) {
  for (const std::string_view modifier : {"aligned", "row", "col", "f32"}) {
    if (!statement.take(modifier)) return nullptr;
  }
  if (statement.take("m16n8k8") && statement.take("tf32")) {
    return multiply_matrices<1>(statement, [](uint64_t a) { return as_float(a & ~uint64_t{0x1fff}); });
  }
  if (!statement.take("m16n8k16")) return nullptr;
  statement.take_type();
  const Type type = statement.take_type();
  return type.is_float() ? multiply_matrices<2>(statement, [=](uint64_t a) { return type.decode(a); }) : nullptr;
}

}  // namespace

Step decode_collective(Statement& statement, Instruction& instruction) {
  const std::string_view name = statement.name;
  if (!statement.take("sync") || statement.operands.empty()) return nullptr;
  instruction.flow = Instruction::Flow::Collective;
  if (name == "mma") return decode_matrix_product(statement);
  if (name == "shfl" || name == "vote" || statement.take("warp")) instruction.members = statement.operands.back();
  if (name == "shfl") return decode_shuffle(statement);
  if (name == "vote") return decode_vote(statement);
  if (name != "bar" && name != "barrier") return nullptr;
  statement.ignore({"cta", "aligned"});
  statement.expect_operands(1);
  if (instruction.members < 0) instruction.flow = Instruction::Flow::Barrier;
  return [](const Warp&, Mask) {};
}

}  // namespace fusewright::emulator
