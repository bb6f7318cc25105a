#include "engines/native/gpu/kernels/tiling.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>

namespace fusewright::native::gpu {
namespace {

constexpr auto kWarpSquares =
    std::to_array<std::pair<int, int>>({{1, 1}, {1, 2}, {2, 1}, {2, 2}, {1, 3}, {2, 3}, {3, 2}, {4, 2}, {2, 4}});
constexpr std::array kWarpCounts{1, 2, 4, 8};
constexpr std::array kPartCounts{1, 2, 3, 4, 6, 8, 12, 16, 32, 64};
/// Registers for the operands that are on their way, if a multiprocessor holds one block.
constexpr int kOperandRegisters = 96;
constexpr int kMostStages = 4;

// In cycles of one multiprocessor.
constexpr double kTileProduct = 6;
constexpr double kSplitSquare = 40;
constexpr double kLoadLatency = 500;
constexpr double kBytesPerCycle = 40;
constexpr double kBlockStart = 1200;
constexpr double kJoiningParts = 2200;

double expected_cycles(const TilingProblem& problem, const Tiling& tiling, const Machine& machine) {
  const auto& [rows, columns, parts, stages] = tiling;
  const int64_t blocks = problem.batches * ceil_div(problem.rows.lines, rows.lines()) *
                         ceil_div(problem.columns.lines, columns.lines()) * parts;
  const auto turns = static_cast<double>(ceil_div(blocks, machine.multiprocessors));
  const auto steps = static_cast<double>(ceil_div(ceil_div(problem.steps, parts), tiling.slices()));

  // Each quarter of a multiprocessor runs two of a block's warps.
  const double products = 2 * rows.squares * columns.squares * (problem.splits_operands ? 12 : 4) * kTileProduct;
  const double splitting = 2 * (rows.squares + columns.squares) * kSplitSquare;
  const double first_cache =
      kBlockWarps * (rows.squares * problem.rows.cache_lines + columns.squares * problem.columns.cache_lines);
  const auto bytes = [](const Tiling::Side& side, const TilingProblem::Side& operand) {
    return static_cast<double>(std::min<int64_t>(side.lines(), operand.lines) * operand.registers * 8);
  };
  const double second_cache =
      tiling.slices() * (bytes(rows, problem.rows) + bytes(columns, problem.columns)) / kBytesPerCycle;
  const double step = std::max({products, splitting, first_cache, second_cache}) +
                      0.15 * (products + splitting + first_cache + second_cache);

  const double tile_bytes = 4.0 * rows.lines() * columns.lines();
  const double ending = tile_bytes * (tiling.slices() / 50.0 + 2 / kBytesPerCycle);
  const double waiting = kBlockStart + std::max(0.0, steps / stages * kLoadLatency - steps * step);
  const double joining = parts == 1 ? 0 : kJoiningParts + tile_bytes * parts / kBytesPerCycle;
  return turns * (steps * step + ending) + std::ceil(turns / tiling.resident_blocks()) * waiting + joining;
}

}  // namespace

std::string Tiling::key() const {
  return fmt::format("{}*{}x{}*{}/{}s{}", rows.squares, rows.warps, columns.squares, columns.warps, parts, stages);
}

Tiling choose_tiling(const TilingProblem& problem, const Machine& machine) {
  std::vector<std::pair<double, Tiling>> candidates;
  for (const auto& [row_squares, column_squares] : kWarpSquares) {
    for (const int row_warps : kWarpCounts) {
      for (const int column_warps : kWarpCounts) {
        if (row_warps * column_warps > kBlockWarps) continue;
        Tiling tiling{{row_squares, row_warps}, {column_squares, column_warps}};
        const int registers = row_squares * problem.rows.registers + column_squares * problem.columns.registers;
        const int most_stages =
            std::min(kOperandRegisters * 3 / (tiling.resident_blocks() + 2) / registers, kMostStages);
        const int64_t tiles = problem.batches * ceil_div(problem.rows.lines, tiling.rows.lines()) *
                              ceil_div(problem.columns.lines, tiling.columns.lines());
        for (const int parts : kPartCounts) {
          if (most_stages < 2 || (parts > 1 && (tiles * parts > 2 * int64_t{machine.multiprocessors} ||
                                                problem.steps < int64_t{parts} * tiling.slices())))
            break;
          tiling.parts = parts;
          tiling.stages = static_cast<int>(
              std::min<int64_t>(most_stages, ceil_div(ceil_div(problem.steps, parts), tiling.slices())));
          candidates.emplace_back(expected_cycles(problem, tiling, machine), tiling);
        }
      }
    }
  }
  if (const char* k = getenv("FW_TILE")) {                                        // KNOB
    std::ranges::stable_sort(candidates, {}, &std::pair<double, Tiling>::first);  // KNOB
    return candidates[std::min<size_t>(atoi(k), candidates.size() - 1)].second;   // KNOB
  }  // KNOB
  return std::ranges::min_element(candidates, {}, &std::pair<double, Tiling>::first)->second;
}

}  // namespace fusewright::native::gpu
