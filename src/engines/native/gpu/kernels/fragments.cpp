#include "engines/native/gpu/kernels/fragments.h"

#include <algorithm>
#include <cstring>

#include "base/thread_pool.h"
#include "engines/native/codegen/maths_formats.h"
#include "primitives/elements.h"

namespace fusewright::native::gpu {
namespace {

constexpr int kQuadsPerLine = kSquareSide / kQuad;

Value lane_of(const Emitter& emitter) { return emitter.thread() & (kWarpThreads - 1); }

Number count_of_runs(const Layout& layout) {
  Number count = 1;
  for (const Run& run : layout) count = times(count, run.extent);
  return count;
}

}  // namespace

Value first_line_of(const Emitter& emitter) { return (lane_of(emitter) >> 2) * 2; }
Value first_of_quad(const Emitter& emitter) { return (lane_of(emitter) & (kQuadsPerLine - 1)) * kQuad; }

int64_t packed_elements(const Operand& source, DType word_type) {
  return count_of(source.batches.layout).hint() * round_up(count_of(source.lines).hint(), kSquareSide) *
         round_up(count_of(source.depth).hint(), step_depth(word_type));
}

void pack_fragments(const Operand& source, const std::byte* data, DType word_type, std::byte* packed, int threads) {
  const BoundLayout batches(source.batches.layout, {});
  const BoundLayout lines(source.lines, {});
  const BoundLayout depth(source.depth, {});
  std::vector<int64_t> depth_offsets(depth.count());
  for (int64_t index = 0; index < depth.count(); ++index) depth_offsets[index] = depth.offset(index);
  const int64_t squares = ceil_div(lines.count(), kSquareSide);
  const int64_t step = step_depth(word_type);
  const int64_t panel = kSquareSide * round_up(depth.count(), step);
  const int64_t per_thread = step / kQuadsPerLine;
  const auto* const elements = reinterpret_cast<const float*>(data) + source.batches.offset.hint();

  Team(threads).parallel_for(batches.count() * squares, [&](int64_t task, int) {
    const auto [batch, square] = std::div(task, squares);
    const int64_t line_count = std::min<int64_t>(kSquareSide, lines.count() - square * kSquareSide);
    std::array<const float*, kSquareSide> starts{};
    for (int line = 0; line < line_count; ++line)
      starts[line] = elements + batches.offset(batch) + lines.offset(square * kSquareSide + line);
    std::vector<float> ordered(panel);
    for (int64_t index = 0; index < depth.count(); ++index) {
      const int64_t place = index / step * step * kSquareSide + index % kSquareSide / kQuad * per_thread +
                            index % step / kSquareSide * kQuad + index % kQuad;
      for (int line = 0; line < line_count; ++line) {
        // A model's file need not be aligned.
        std::memcpy(&ordered[place + (line % 2 * kWarpThreads + line / 2 * kQuadsPerLine) * per_thread],
                    starts[line] + depth_offsets[index], sizeof(float));
      }
    }
    std::byte* const to = packed + task * panel * static_cast<int64_t>(size_of(word_type));
    if (word_type == DType::Float32) {
      std::memcpy(to, ordered.data(), panel * sizeof(float));
    } else {
      prim::store_elements<double>(word_type, to, 1, std::vector<double>(ordered.begin(), ordered.end()));
    }
  });
}

bool is_adjacent(const Operand& operand, const Layout& along, const Layout& across, const Layout& beyond, int64_t width,
                 const SizeValues& sizes) {
  const auto divides = [&](Dim dim) { return sizes(dim) % width == 0; };
  const auto keep_alignment = [&](std::span<const Run> runs) {
    return std::ranges::all_of(runs, divides, &Run::stride);
  };
  return !along.empty() && along.back().stride == 1 && divides(along.back().extent) &&
         divides(operand.batches.offset) && keep_alignment(std::span(along).first(along.size() - 1)) &&
         keep_alignment(across) && keep_alignment(beyond);
}

Adjacency find_adjacency(const Operand& operand, const SizeValues& sizes) {
  const auto bounds_stay = [&](Layout Operand::Bound::* along) {
    return std::ranges::all_of(operand.bounds,
                               [&](const Operand::Bound& bound) { return (bound.*along).back().stride == 0; });
  };
  if (is_adjacent(operand, operand.depth, operand.lines, operand.batches.layout, kQuad, sizes) &&
      bounds_stay(&Operand::Bound::depth))
    return Adjacency::Quads;
  if (is_adjacent(operand, operand.lines, operand.depth, operand.batches.layout, 2, sizes) &&
      bounds_stay(&Operand::Bound::lines))
    return Adjacency::LinePairs;
  return Adjacency::None;
}

Line find_line(Emitter& emitter, const Operand& operand, Value batch_offset, Value line) {
  Line found{batch_offset + emitter.offset(operand.lines, line)};
  for (const Operand::Bound& bound : operand.bounds)
    found.coordinates.push_back(emitter.offset(bound.lines, line) + emitter.size(bound.start));
  return found;
}

Line find_depth(Emitter& emitter, const Operand& operand, Value depth) {
  Line found{emitter.offset(operand.depth, depth)};
  for (const Operand::Bound& bound : operand.bounds) found.coordinates.push_back(emitter.offset(bound.depth, depth));
  return found;
}

Piece find_piece(Emitter& emitter, const Operand& operand, const Line& line, const Line& depth) {
  Piece piece{Emitter::element(emitter.buffer(operand.batches.buffer, operand.batches.offset, operand.type),
                               line.offset + depth.offset, operand.type)};
  for (size_t axis = 0; axis < operand.bounds.size(); ++axis) {
    // As an unsigned number, a negative coordinate is too large.
    const DType natural = ir::bits_type(line.offset.type());
    const Value fits = ir::convert(line.coordinates[axis] + depth.coordinates[axis], natural) <
                       ir::convert(emitter.size(operand.bounds[axis].size), natural);
    piece.is_inside = piece.is_inside ? piece.is_inside & fits : fits;
  }
  return piece;
}

Value load_bits(Emitter& emitter, const Piece& piece, DType type, int lanes) {
  const auto as_value = [](Address address) { return Value(address.raw(), DType::Int64); };
  const Address where =
      piece.is_inside ? Address(ir::select(piece.is_inside, as_value(piece.address), as_value(emitter.zeros())).raw())
                      : piece.address;
  return ir::load(where.aligned_to(lanes * size_of(type)), ir::bits_type(type), lanes);
}

Fragments::Fragments(const Operand& operand, DType word_type, Adjacency adjacency, int squares)
    : operand_(operand),
      quads_(squares_per_step(word_type)),
      along_(operand.is_packed               ? kQuad * quads_
             : adjacency == Adjacency::Quads ? kQuad
                                             : 1),
      across_(!operand.is_packed && adjacency == Adjacency::LinePairs ? 2 : 1),
      strands_(2 * squares / across_) {}

Fragments::Share Fragments::share(Emitter& emitter, Value batch, Value first_line, Value sharer, int sharers) const {
  const auto count = static_cast<int>(ceil_div(strands_, sharers));
  const Number lines = count_of_runs(operand_.lines);
  Share share{sharers == 1 ? emitter.size(0) : sharer * count, {}, count * sharers > strands_};
  for (int index = 0; index < count; ++index) {
    const auto [square, line] = emitter.divide(share.first + index, 2 / across_);
    if (operand_.is_packed) {
      const int64_t step = int64_t{kSquareSide} * quads_;
      const Value squares = emitter.size(parts_of(lines, kSquareSide));
      const Value panel =
          batch * squares + ir::min(emitter.divide(first_line, kSquareSide).quotient + square, squares - 1);
      const Number panel_elements = times(parts_of(count_of_runs(operand_.depth), step), kSquareSide * step);
      share.lines.push_back({panel * emitter.size(panel_elements) + (line * kWarpThreads + lane_of(emitter)) * along_});
    } else {
      const Value own = first_line + square * kSquareSide + first_line_of(emitter) + line;
      share.lines.push_back(find_line(emitter, operand_, emitter.offset(operand_.batches.layout, batch),
                                      ir::min(own, emitter.size(lines) - across_)));
    }
  }
  return share;
}

Piece Fragments::piece_of(Emitter& emitter, const Line& line, int piece, Value step, Value end) const {
  const Value start = step * (kSquareSide * quads_);
  if (operand_.is_packed) {
    return {Emitter::element(emitter.buffer(operand_.batches.buffer, 0, operand_.type),
                             line.offset + start * kSquareSide, operand_.type),
            start < end};
  }
  const int place = piece * along_;
  const Value depth = start + first_of_quad(emitter) + (place / kQuad * kSquareSide + place % kQuad);
  Piece found = find_piece(emitter, operand_, line, find_depth(emitter, operand_, depth));
  found.is_inside = found.is_inside ? found.is_inside & (depth < end) : depth < end;
  return found;
}

Address Fragments::place_of(Emitter& emitter, Address strand, int piece) const {
  return (strand + lane_of(emitter) * piece_bytes() + piece * piece_bytes() * kWarpThreads).aligned_to(piece_bytes());
}

void Fragments::fetch(Emitter& emitter, const Share& share, Value step, Value end, Address to) const {
  for (int index = 0; index < std::ssize(share.lines); ++index) {
    ir::when(share.is_ragged ? share.first + index < strands_ : ir::constant(DType::Bool, 1), [&] {
      for (int piece = 0; piece < pieces(); ++piece) {
        const Piece from = piece_of(emitter, share.lines[index], piece, step, end);
        const Address place = place_of(emitter, to + share.first * strand_bytes() + index * strand_bytes(), piece);
        if (piece_bytes() < kWord) {
          ir::store(place, load_bits(emitter, from, operand_.type, 1));
        } else {
          start_copy(place, from.address, piece_bytes(), from.is_inside);
        }
      }
    });
  }
}

std::vector<Value> Fragments::join(const std::function<Value(int strand, int piece)>& bits_of) const {
  std::vector<Value> lines;
  for (int strand = 0; strand < strands_; ++strand) {
    std::vector<std::vector<Value>> elements(across_);
    for (int piece = 0; piece < pieces(); ++piece) {
      const Value bits = bits_of(strand, piece);
      for (int lane = 0; lane < bits.lanes(); ++lane) elements[lane % across_].push_back(ir::take_lanes(bits, lane, 1));
    }
    for (const std::vector<Value>& line : elements) lines.push_back(ir::join_lanes(line));
  }
  return lines;
}

std::vector<Value> Fragments::read(Emitter& emitter, Address fetched) const {
  return join([&](int strand, int piece) {
    return ir::load(place_of(emitter, fetched + strand * strand_bytes(), piece), ir::bits_type(operand_.type),
                    along_ * across_);
  });
}

std::vector<Value> Fragments::read(Emitter& emitter, const Share& all, Value step, Value end) const {
  return join([&](int strand, int piece) {
    return load_bits(emitter, piece_of(emitter, all.lines[strand], piece, step, end), operand_.type, along_ * across_);
  });
}

}  // namespace fusewright::native::gpu
