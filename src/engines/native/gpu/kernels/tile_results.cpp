#include "engines/native/gpu/kernels/tile_results.h"

#include <algorithm>
#include <deque>

namespace fusewright::native::gpu {
namespace {

/// Vectors of results that a thread finishes together, so that their loads are in flight at once.
constexpr int kResultsAtOnce = 4;
constexpr size_t kFewOps = 12;

}  // namespace

TileResults::TileResults(Emitter& emitter, const Contraction& contraction, const Tiling& tiling,
                         const Epilogue& epilogue, const NestForm& form)
    : emitter_(emitter), contraction_(contraction), tiling_(tiling), epilogue_(epilogue), form_(form) {
  const Emitter::Division block = emitter.divide(emitter.block(), tiling.parts);
  number = block.quotient;
  part = block.remainder;
  // Neighbouring blocks share their part of the larger operand.
  const bool rows_first = contraction.rows.hint() <= contraction.columns.hint();
  const Number row_tiles = parts_of(contraction.rows, tiling.rows.lines());
  const Number column_tiles = parts_of(contraction.columns, tiling.columns.lines());
  const std::vector<Value> tile =
      emitter.digits(number, std::array<Number, 3>{contraction.batches, rows_first ? column_tiles : row_tiles,
                                                   rows_first ? row_tiles : column_tiles});
  batch = tile[0];
  first_row = tile[rows_first ? 2 : 1] * tiling.rows.lines();
  first_column = tile[rows_first ? 1 : 2] * tiling.columns.lines();

  const std::vector<Value> warp =
      emitter.digits(ir::convert(warp_index(), number.type()),
                     std::array<Number, 3>{tiling.slices(), tiling.rows.warps, tiling.columns.warps});
  slice = warp[0];
  warp_row = warp[1];
  warp_column = warp[2];
}

Value TileResults::row_of_line(int line) const {
  return warp_first_row() + first_line_of(emitter_) + (line / 2 * kSquareSide + line % 2);
}

Address TileResults::sum_at(Value of_slice, Value row, Value column) const {
  return Emitter::element(shared_memory(), of_slice * tiling_.slice_words() + row * tiling_.pitch() + column,
                          DType::Float32);
}

void TileResults::for_each_sums(const WarpProducts& products, const std::function<void(Address, Value)>& visit) const {
  const Address own = sum_at(slice, row_of_line(0), warp_first_column() + first_of_quad(emitter_));
  for (int line = 0; line < 2 * tiling_.rows.squares; ++line) {
    for (int square = 0; square < tiling_.columns.squares; ++square) {
      const int word = (line / 2 * kSquareSide + line % 2) * tiling_.pitch() + square * kSquareSide;
      visit((own + word * kWord).aligned_to(kVectorBytes), products.sums(line, square));
    }
  }
}

Value TileResults::sums_of(int of_slice, Value vector) const {
  const auto [row, across] = within_tile(vector);
  const Address place = sum_at(0, row, across * form_.lanes) + of_slice * kWord * tiling_.slice_words();
  return ir::load(place.aligned_to(form_.lanes * kWord), DType::Float32, form_.lanes);
}

TileResults::Place TileResults::place_of(Value vector) const {
  const auto [line, across] = within_tile(vector);
  const Value rows = emitter_.size(contraction_.rows);
  const Value columns = emitter_.size(contraction_.columns);
  const Value row = first_row + line;
  const Value column = first_column + across * form_.lanes;
  Place place{{}, ir::min(row, rows - 1), ir::min(column, columns - form_.lanes), (row < rows) & (column < columns)};
  const Value word = (place.row - first_row) * tiling_.columns.lines() + place.column - first_column;
  place.vector = emitter_.divide(word, form_.lanes).quotient;
  if (contraction_.batches_are_groups) {
    place.column = place.column + batch * columns;
  } else {
    place.row = place.row + batch * rows;
  }
  return place;
}

void TileResults::for_each_vector(const std::function<void(Value)>& visit) const {
  for (int first = 0; first < vectors(); first += kBlockThreads) {
    const Value vector = emitter_.thread() + first;
    ir::when(place_of(vector).is_inside & (vector < vectors()), [&] { visit(vector); });
  }
}

void TileResults::finish(const std::function<Value(Value vector)>& results, const std::function<void()>& wait) const {
  const int turns = static_cast<int>(ceil_div(vectors(), kBlockThreads));
  const bool is_small = epilogue_.nest().ops.size() <= kFewOps && tiling_.parts <= kResultsAtOnce;
  int at_once = std::min(turns, is_small ? kResultsAtOnce : kResultsAtOnce / 2);
  while (turns % at_once != 0) --at_once;
  if (turns > at_once) wait();
  ir::for_loop(emitter_.size(0), emitter_.size(turns), emitter_.size(at_once), [&](Value first) {
    if (turns > at_once) keep_loop_rolled();
    std::deque<NestPoint> points;
    std::vector<Place> places;
    for (int turn = 0; turn < at_once; ++turn) {
      const Value wanted = (first + turn) * kBlockThreads + emitter_.thread();
      Place& place = places.emplace_back(place_of(ir::min(wanted, vectors() - 1)));
      place.is_inside = place.is_inside & (wanted < vectors());
      points.push_back(epilogue_.at(emitter_, form_, place.row, place.column));
      points.back().load_ahead();
    }
    if (turns == at_once) wait();
    for (int turn = 0; turn < at_once; ++turn) epilogue_.prepare(points[turn], results(places[turn].vector));
    for (int turn = 0; turn < at_once; ++turn) epilogue_.store(points[turn], places[turn].is_inside);
  });
}

}  // namespace fusewright::native::gpu
