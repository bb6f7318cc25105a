#include "engines/native/gpu/kernels/tiling.h"

#include <algorithm>
#include <cmath>

namespace fusewright::native::gpu {
namespace {

constexpr auto kWarpSquares =
    std::to_array<std::pair<int, int>>({{1, 1}, {1, 2}, {2, 1}, {2, 2}, {1, 3}, {2, 3}, {3, 2}, {4, 2}, {2, 4}});
constexpr std::array kWarpCounts{1, 2, 4, 8};
constexpr std::array kPartCounts{1, 2, 3, 4, 6, 8, 12, 16, 32, 64};
constexpr int64_t kMostStages = 6;
/// One is being read, one has just been asked for, and the others have time to arrive.
constexpr int64_t kLeastFullStages = 4;
constexpr int64_t kBytesUnderWay = 96 << 10;
/// The squares of a warp whose registers leave room for a second block.
constexpr int kSquaresOfSmallWarp = 3;
/// Those that leave room for the addresses of an operand that comes in small pieces.
constexpr int kSquaresOfMediumWarp = 6;

// In cycles of one multiprocessor.
constexpr double kTileProduct = 6;
constexpr double kSplitSquare = 40;
constexpr double kRound = 110;
constexpr double kLoadLatency = 650;
constexpr double kBytesPerCycle = 40;
constexpr double kBlockStart = 1200;
constexpr double kJoiningParts = 2200;

int64_t count_rounds(const TilingProblem& problem, const Tiling& tiling) {
  return ceil_div(ceil_div(problem.steps, tiling.parts), tiling.slices());
}

int64_t round_bytes(const Tiling& tiling, const Tiling::Side& side, const TilingProblem::Side& operand) {
  return operand.square_bytes * tiling.slices() * side.warps * side.squares;
}

double expected_cycles(const TilingProblem& problem, const Tiling& tiling, const Machine& machine) {
  const auto& [rows, columns, parts, stages, resident_blocks] = tiling;
  const auto turns = static_cast<double>(ceil_div(count_tiles(problem, tiling) * parts, machine.multiprocessors));
  const auto rounds = static_cast<double>(count_rounds(problem, tiling));

  // Each quarter of a multiprocessor runs two of a block's warps.
  const double products = 2 * rows.squares * columns.squares * (problem.splits_operands ? 12 : 4) * kTileProduct;
  const double splitting = 2 * (rows.squares + columns.squares) * kSplitSquare;
  const auto fetching_of = [&](const Tiling::Side& side, const TilingProblem::Side& operand) {
    return static_cast<double>(round_bytes(tiling, side, operand) * (operand.has_vectors ? 1 : 2)) / kBytesPerCycle;
  };
  const double fetching = fetching_of(rows, problem.rows) + fetching_of(columns, problem.columns);
  const double round = std::max({products, splitting, fetching}) + 0.15 * (products + splitting + fetching);

  const double tile_bytes = 4.0 * tiling.tile_words();
  const double ending = tile_bytes * (tiling.slices() / 50.0 + 2 / kBytesPerCycle);
  const double waiting =
      kBlockStart + rounds * std::max(kRound, (rounds > stages ? (kLoadLatency + round) / (stages - 1) - round : 0));
  const double joining = parts == 1 ? 0 : kJoiningParts + tile_bytes * parts / kBytesPerCycle;
  return turns * (rounds * round + ending) + std::ceil(turns / resident_blocks) * waiting + joining;
}

}  // namespace

int64_t count_tiles(const TilingProblem& problem, const Tiling& tiling) {
  return problem.batches * ceil_div(problem.rows.lines, tiling.rows.lines()) *
         ceil_div(problem.columns.lines, tiling.columns.lines());
}

std::string Tiling::key() const {
  return fmt::format("{}*{}x{}*{}/{}s{}r{}", rows.squares, rows.warps, columns.squares, columns.warps, parts, stages,
                     resident_blocks);
}

Tiling choose_tiling(const TilingProblem& problem, const Machine& machine) {
  std::vector<std::pair<double, Tiling>> candidates;
  for (const auto& [row_squares, column_squares] : kWarpSquares) {
    if (row_squares * column_squares > kSquaresOfMediumWarp &&
        !(problem.rows.has_vectors && problem.columns.has_vectors))
      continue;
    for (const int row_warps : kWarpCounts) {
      for (const int column_warps : kWarpCounts) {
        if (row_warps * column_warps > kBlockWarps) continue;
        Tiling tiling{{row_squares, row_warps}, {column_squares, column_warps}};
        const int64_t tiles = count_tiles(problem, tiling);
        const int64_t stage_bytes =
            round_bytes(tiling, tiling.rows, problem.rows) + round_bytes(tiling, tiling.columns, problem.columns);
        for (const int parts : kPartCounts) {
          if (parts > 1 && (tiles * parts > 2 * int64_t{machine.multiprocessors} ||
                            problem.steps < int64_t{parts} * tiling.slices()))
            break;
          tiling.parts = parts;
          const bool is_small = row_squares * column_squares <= kSquaresOfSmallWarp;
          tiling.resident_blocks = is_small && tiles * parts > machine.multiprocessors ? 2 : 1;
          const int64_t room = machine.shared_bytes(tiling.resident_blocks) / stage_bytes;
          if (room < 2) continue;
          const int64_t stages =
              std::min({room, kMostStages, std::max(kLeastFullStages, kBytesUnderWay / stage_bytes)});
          tiling.stages = static_cast<int>(std::clamp(count_rounds(problem, tiling), int64_t{2}, stages));
          candidates.emplace_back(expected_cycles(problem, tiling, machine), tiling);
        }
      }
    }
  }
  return std::ranges::min_element(candidates, {}, &std::pair<double, Tiling>::first)->second;
}

}  // namespace fusewright::native::gpu
