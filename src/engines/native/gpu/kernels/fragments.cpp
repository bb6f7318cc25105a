#include "engines/native/gpu/kernels/fragments.h"

#include <algorithm>
#include <cstring>

#include "base/thread_pool.h"
#include "engines/native/codegen/maths_formats.h"
#include "primitives/elements.h"

namespace fusewright::native::gpu {
namespace {

constexpr int kQuadsPerLine = kSquareSide / kQuad;

int step_depth(DType word_type) { return kSquareSide * squares_per_step(word_type); }

Number count_of_runs(const Layout& layout) {
  Number count = 1;
  for (const Run& run : layout) count = times(count, run.extent);
  return count;
}

}  // namespace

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

Value load_bits(Emitter& emitter, const Operand& operand, const Line& line, const Line& depth, int lanes,
                Value is_inside) {
  for (size_t axis = 0; axis < operand.bounds.size(); ++axis) {
    // As an unsigned number, a negative coordinate is too large.
    const DType natural = ir::bits_type(line.offset.type());
    const Value fits = ir::convert(line.coordinates[axis] + depth.coordinates[axis], natural) <
                       ir::convert(emitter.size(operand.bounds[axis].size), natural);
    is_inside = is_inside ? is_inside & fits : fits;
  }
  Address where = Emitter::element(emitter.buffer(operand.batches.buffer, operand.batches.offset, operand.type),
                                   line.offset + depth.offset, operand.type);
  if (is_inside)
    where = Address(ir::select(is_inside, {where.raw(), DType::Int64}, {emitter.zeros().raw(), DType::Int64}).raw());
  return ir::load(where.aligned_to(lanes * size_of(operand.type)), ir::bits_type(operand.type), lanes);
}

FragmentReader::FragmentReader(Emitter& emitter, const Operand& operand, DType word_type, Form form, Value batch,
                               Value first_line)
    : emitter_(emitter),
      operand_(operand),
      form_(form),
      quads_(squares_per_step(word_type)),
      lane_(emitter.thread() & (kWarpThreads - 1)) {
  const Number count = count_of_runs(operand.lines);
  if (operand.is_packed) {
    const Value squares = emitter.size(parts_of(count, kSquareSide));
    const Value panel = emitter.size(times(parts_of(count_of_runs(operand.depth), step_depth(word_type)),
                                           int64_t{kSquareSide} * step_depth(word_type)));
    for (int square = 0; square < form.squares; ++square) {
      const Value index = ir::min(emitter.divide(first_line, kSquareSide).quotient + square, squares - 1);
      lines_.push_back({(batch * squares + index) * panel + lane_ * (kQuad * quads_)});
    }
    return;
  }
  const Value batch_offset = emitter.offset(operand.batches.layout, batch);
  const int together = form.adjacency == Adjacency::LinePairs ? 2 : 1;
  for (int line = 0; line < 2 * form.squares; line += together) {
    const Value index = first_line + (lane_ >> 2) * 2 + (line / 2 * kSquareSide + line % 2);
    lines_.push_back(find_line(emitter, operand, batch_offset, ir::min(index, emitter.size(count) - together)));
  }
}

std::vector<Value> FragmentReader::read_packed(Value step) const {
  const int lanes = kQuad * quads_;
  std::vector<Value> fragments;
  for (const Line& square : lines_) {
    const Address first = Emitter::element(emitter_.buffer(operand_.batches.buffer, 0, operand_.type),
                                           square.offset + step * (2 * kWarpThreads * lanes), operand_.type);
    for (const Address line : {first, first + kWarpThreads * kVectorBytes}) {
      fragments.push_back(ir::load(line.aligned_to(kVectorBytes), ir::bits_type(operand_.type), lanes));
    }
  }
  return fragments;
}

std::vector<Value> FragmentReader::read(Value step) const {
  if (operand_.is_packed) return read_packed(step);
  const int along = form_.adjacency == Adjacency::Quads ? kQuad : 1;
  const int across = form_.adjacency == Adjacency::LinePairs ? 2 : 1;
  std::vector<std::vector<Value>> elements(2 * static_cast<size_t>(form_.squares));
  for (int place = 0; place < kQuad * quads_; place += along) {
    const Value index = step * (kSquareSide * quads_) + (lane_ & (kQuadsPerLine - 1)) * kQuad +
                        (place / kQuad * kSquareSide + place % kQuad);
    const Value is_inside = form_.is_ragged ? index < emitter_.size(count_of_runs(operand_.depth)) : Value();
    const Line depth = find_depth(emitter_, operand_, index);
    for (size_t line = 0; line < lines_.size(); ++line) {
      const Value bits = load_bits(emitter_, operand_, lines_[line], depth, along * across, is_inside);
      for (int lane = 0; lane < bits.lanes(); ++lane)
        elements[line * across + lane % across].push_back(ir::take_lanes(bits, lane, 1));
    }
  }
  std::vector<Value> fragments(elements.size());
  std::ranges::transform(elements, fragments.begin(),
                         [](const std::vector<Value>& line) { return ir::join_lanes(line); });
  return fragments;
}

}  // namespace fusewright::native::gpu
