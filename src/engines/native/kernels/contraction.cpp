#include "engines/native/kernels/contraction.h"

#include <algorithm>
#include <array>
#include <bit>
#include <ranges>

#include "engines/native/kernels/epilogue.h"
#include "engines/native/kernels/grouped_weights.h"
#include "engines/native/kernels/register_tile.h"
#include "engines/native/kernels/transpose.h"

namespace fusewright::native {
namespace {

/// A strip is as many panels as fit this width: the unit of the grid's columns and of a call to the epilogue.
constexpr int64_t kStripColumns = 64;

/// The depth summed in registers before it is added to the result. It bounds the weights in use, and the rounding.
constexpr int64_t kDepthBlock = 256;
/// Rows that pass over one block of weights. Weights that stay in cache need few, which keeps the output's lines whole.
constexpr int64_t kCachedWeightBytes = 256 << 10;
constexpr int64_t kBlockRowsForCachedWeights = 48;
/// Other weights are fetched for each block, which is then as many rows as stay in cache, within these bounds.
constexpr int64_t kLeftOperandBytes = 512 << 10;
constexpr int64_t kMinBlockRows = 132;
constexpr int64_t kMaxBlockRows = 256;
/// A transposed left operand is turned in slabs of this many blocks of depth, each of which serves this many strips.
constexpr int64_t kBlocksPerSlab = 2;
constexpr int64_t kStripsPerSlab = 12;
constexpr int64_t kTurnedRows = 144;
/// The rows of a slab lie an odd number of cache lines apart.
constexpr int64_t kSlabPitch = kBlocksPerSlab * kDepthBlock + kCacheLine / kWord;

using Tiles = std::array<std::array<Routine, kMaxTileRows>, kMaxTileVectors>;  // By vectors and rows, less one.

class ContractionKernel final : public runtime::Kernel {
 public:
  ContractionKernel(Contraction contraction, const LoopNest& nest, std::span<const runtime::Buffer> buffers,
                    CodeLibrary& code)
      : spec(std::move(contraction)),
        target(code.target()),
        epilogue(nest, spec.panels.padded(spec.columns) != spec.columns, code) {
    rows = count_of(spec.a.layout);
    Layout within = spec.depth;
    within.push_back(spec.groups);
    reads = {use_of(spec.a, within, buffers), {spec.b}};
    record_uses(nest, buffers, *this);

    const int widest = spec.panels.vectors;
    const int64_t last = (spec.panels.padded(spec.columns).hint() / spec.panels.lanes - 1) % widest + 1;
    const int64_t tile_rows = max_tile_rows(target, spec.products, widest);
    const bool any_rows = !spec.rows_per_batch.is_static();
    const int64_t most_rows = any_rows ? tile_rows : std::min(spec.rows_per_batch.hint(), tile_rows);
    const Dim weights = buffers[spec.b].elements;
    const bool from_memory =
        !spec.rereads_weights && weights.is_static() && weights.hint() * kWord > kCachedWeightBytes;
    may_stream = (from_memory || spec.products.is_grouped()) &&
                 (spec.rows_per_batch.hint() <= tile_rows || (any_rows && spec.rows_may_be_few));
    for (int vectors = 1; vectors <= widest; ++vectors) {
      if (spec.columns.is_static() && vectors != widest && vectors != last) continue;
      if (spec.products.is_grouped()) decoders[vectors - 1] = request_block_decoding(code, spec.products, vectors);
      for (int count = 1; count <= most_rows; ++count) {
        const auto request = [&](Prefetch prefetch) {
          return request_register_tile(code, spec.products, count, vectors, prefetch);
        };
        if (any_rows || !may_stream)
          tiles[vectors - 1][count - 1] = request(spec.rereads_weights ? Prefetch::None : Prefetch::AsAsked);
        if (may_stream) streaming_tiles[vectors - 1][count - 1] = request(Prefetch::Streaming);
      }
    }
  }

  std::unique_ptr<runtime::BoundKernel> bind(const SizeValues& sizes) const override;

  std::string describe(const SizeValues& sizes) const override {
    const int64_t per_batch = sizes(spec.rows_per_batch);
    const int64_t matrices = sizes(rows) / per_batch * sizes(spec.groups.extent);
    return fmt::format("{} {}{}x{}x{}{}", spec.products.describe() + spec.name,
                       matrices > 1 ? fmt::format("{}*", matrices) : "", per_batch,
                       spec.scaled ? spec.scaled->depth : BoundLayout(spec.depth, sizes).count(), sizes(spec.columns),
                       epilogue.summary());
  }

  const Contraction spec;
  const Target& target;
  const Epilogue epilogue;
  /// Whether the weights come from memory or are grouped, and one tile may be all that reads them.
  bool may_stream;
  Tiles tiles;
  Tiles streaming_tiles;
  std::array<Routine, kMaxTileVectors> decoders;
};

/// Loops, outermost first: blocks of rows, strips, blocks of depth, tiles of rows, panels. Where the left operand is
/// turned, slabs of depth come before the strips.
class BoundContraction final : public runtime::BoundKernel {
 public:
  BoundContraction(const ContractionKernel& kernel, const SizeValues& sizes)
      : kernel_(kernel),
        a_rows_(kernel.spec.a.layout, sizes),
        a_offset_(sizes(kernel.spec.a.offset)),
        groups_(sizes(kernel.spec.groups.extent)),
        group_stride_(sizes(kernel.spec.groups.stride)),
        group_columns_(sizes(kernel.spec.columns)),
        padded_columns_(round_up(group_columns_, kernel.spec.panels.lanes)),
        panel_width_(kernel.spec.panels.width()),
        tile_rows_(max_tile_rows(kernel.target, kernel.spec.products, kernel.spec.panels.vectors)),
        streams_(kernel.may_stream && sizes(kernel.spec.rows_per_batch) <= tile_rows_),
        strip_width_(streams_ ? panel_width_ : kStripColumns / panel_width_ * panel_width_),
        strips_per_group_(ceil_div(group_columns_, strip_width_)),
        element_bytes_(kernel.spec.element_bytes()),
        epilogue_(kernel.epilogue.bind(sizes)) {
    if (kernel.spec.scaled) {
      adopt_blocks(*kernel.spec.scaled);
    } else if (kernel.spec.turns_a) {
      cut_turned_depth(BoundLayout(kernel.spec.depth, sizes));
    } else {
      cut_depth(BoundLayout(kernel.spec.depth, sizes));
    }
    column_bytes_ = kernel.spec.products.weight_bytes(depth_);
    for (DepthBlock& block : blocks_) {
      block.bytes = {kernel.spec.products.weight_bytes(block.depth.begin),
                     kernel.spec.products.weight_bytes(block.depth.end)};
    }
    rows = a_rows_.count();
    columns = groups_ * strips_per_group_;
    sharing_rows = sizes(kernel.spec.rows_per_batch);
    shared_bytes = groups_ * padded_columns_ * column_bytes_;
    int64_t multiplications = depth_;
    for (const DepthBlock& block : blocks_) multiplications -= block.paired_length / 3;
    operations = 2.0 * static_cast<double>(rows * groups_ * group_columns_) * static_cast<double>(multiplications);
    const double weight_bytes_per_cycle = kernel.spec.rereads_weights ? 32 : 8;
    cycles = operations / (2 * kernel.target.lanes) + static_cast<double>(shared_bytes) / weight_bytes_per_cycle;
    prefers_column_cuts = rows == sharing_rows && group_columns_ >= rows && !kernel.spec.turns_a;
    decodes_ = kernel.spec.products.is_grouped() && !streams_;
    block_rows_ = shared_bytes <= kCachedWeightBytes && !decodes_
                      ? kBlockRowsForCachedWeights
                      : std::clamp(kLeftOperandBytes / (depth_ * kWord), kMinBlockRows, kMaxBlockRows);
    if (kernel.spec.turns_a) block_rows_ = kTurnedRows;
    const int64_t deepest =
        std::ranges::max(blocks_ | std::views::transform([](const DepthBlock& block) { return block.depth.size(); }));
    slab_offset_ = (kernel.spec.turns_a ? std::min(columns, kStripsPerSlab) : 1) * strip_sum_bytes();
    decoded_offset_ = slab_offset_ + (kernel.spec.turns_a ? block_rows_ * kSlabPitch * kWord : 0);
    epilogue_offset_ = decoded_offset_ + (decodes_ ? deepest * kStripColumns * kWord : 0);
    scratch_bytes = epilogue_offset_ + epilogue_.general.scratch_bytes();
    cycles += static_cast<double>(rows * groups_ * group_columns_) * kernel.epilogue.cycles_per_point();
  }

  void run(const runtime::Frame& frame, Range band, Range strips) const override {
    for (int64_t first = band.begin; first < band.end;) {
      const int64_t batch = first / sharing_rows;
      const Range in_batch{first, std::min(band.end, (batch + 1) * sharing_rows)};
      const int64_t blocks = ceil_div(in_batch.size(), block_rows_);
      for (int64_t block = 0; block < blocks; ++block) {
        std::array<const std::byte*, kMaxBlockRows> a_rows;  // NOLINT(*-member-init): filled as far as it is read.
        const Range block_of_rows = in_batch.part(block, blocks);
        const int64_t tiles = ceil_div(block_of_rows.size(), tile_rows_);
        const Tiling tiling{block_of_rows,
                            tiles,
                            block_of_rows.size() / tiles,
                            block_of_rows.size() % tiles,
                            block == 0 || shared_bytes > kCachedWeightBytes,
                            a_rows.data()};
        kernel_.spec.turns_a ? run_turned_block(frame, batch, tiling, strips) : run_block(frame, batch, tiling, strips);
      }
      first = in_batch.end;
    }
  }

 private:
  struct DepthBlock {
    Range depth;
    int64_t first_run;  // In `run_offsets_`.
    int64_t run_count;
    int64_t run_length;
    int64_t paired_length = 0;
    Range bytes;  // In a column of B.
  };

  /// Long runs of adjacent elements are split, and short ones gathered, into blocks of about equal depth.
  void cut_depth(const BoundLayout& layout) {
    const int64_t elements = layout.innermost().stride == 1 ? layout.innermost().extent : 1;
    const int64_t runs = layout.count() / elements;
    const int64_t length = ceil_div(elements * element_bytes_, kWord);
    depth_ = runs * length;
    const int64_t pieces = ceil_div(length, kDepthBlock);
    const int64_t blocks = pieces > 1 ? runs * pieces : std::min(runs, ceil_div(depth_, kDepthBlock));
    for (int64_t run = 0; run < runs; ++run) {
      for (int64_t piece = 0; piece < pieces; ++piece) {
        run_offsets_.push_back(layout.offset(run * elements) * element_bytes_ +
                               Range{0, length}.part(piece, pieces).begin * kWord);
      }
    }
    int64_t k = 0;
    for (int64_t block = 0; block < blocks; ++block) {
      const Range members = Range{0, runs * pieces}.part(block, blocks);
      const int64_t run_length = Range{0, length}.part(block % pieces, pieces).size();
      blocks_.push_back({{k, k + members.size() * run_length}, members.begin, members.size(), run_length});
      k = blocks_.back().depth.end;
    }
  }

  /// The blocks lie side by side in their slab.
  void cut_turned_depth(const BoundLayout& layout) {
    depth_ = layout.count();
    depth_stride_ = layout.innermost().stride;
    const int64_t blocks = ceil_div(depth_, kDepthBlock);
    for (int64_t block = 0; block < blocks; ++block) {
      const Range depth = Range{0, depth_}.part(block, blocks);
      blocks_.push_back({depth, block, 1, depth.size()});
      run_offsets_.push_back((depth.begin - blocks_[block - block % kBlocksPerSlab].depth.begin) * kWord);
    }
  }

  int64_t strip_sum_bytes() const { return block_rows_ * kStripColumns * kWord; }

  void adopt_blocks(const ScaledFormat& format) {
    depth_ = format.panel_depth();
    for (const ScaledFormat::Block& block : format.blocks) {
      blocks_.push_back({block.words, std::ssize(run_offsets_), 1, block.words.size(), block.paired_words});
      run_offsets_.push_back(block.row_offset * kWord);
    }
  }

  /// A block of rows, cut into tiles whose heights differ by at most one.
  struct Tiling {
    Range rows;
    int64_t tiles;
    int64_t least_height;
    int64_t taller_tiles;
    bool prefetches;
    const std::byte** a_rows;

    Range band(int64_t tile) const {
      const auto start = [&](int64_t index) {
        return rows.begin + index * least_height + std::min(index, taller_tiles);
      };
      return {start(tile), start(tile + 1)};
    }
  };

  void run_block(const runtime::Frame& frame, int64_t batch, const Tiling& tiling, Range strips) const {
    const Range block = tiling.rows;
    const std::byte** const a_rows = tiling.a_rows;
    const auto [line_length, stride] = a_rows_.innermost();
    int64_t group = strips.begin / strips_per_group_;
    const std::byte* const a =
        frame.buffers[kernel_.spec.a.buffer] + (a_offset_ + group * group_stride_) * element_bytes_;
    for (int64_t row = block.begin; row < block.end;) {
      const std::byte* start = a + a_rows_.offset(row) * element_bytes_;
      for (const int64_t end = std::min(block.end, row - row % line_length + line_length); row < end; ++row) {
        a_rows[row - block.begin] = start;
        start += stride * element_bytes_;
      }
    }
    int64_t column = (strips.begin - group * strips_per_group_) * strip_width_;
    for (int64_t strip = strips.begin; strip < strips.end; ++strip, column += strip_width_) {
      if (column >= group_columns_) {
        for (int64_t row = 0; row < block.size(); ++row) a_rows[row] += group_stride_ * element_bytes_;
        ++group;
        column = 0;
      }
      run_strip(frame, tiling, {batch * groups_ + group, column}, group * group_columns_ + column,
                {blocks_, frame.scratch});
    }
  }

  /// Here the depth is outside the strips, so that a slab is used while it is in cache.
  void run_turned_block(const runtime::Frame& frame, int64_t batch, const Tiling& tiling, Range strips) const {
    for (int64_t row = 0; row < tiling.rows.size(); ++row)
      tiling.a_rows[row] = frame.scratch + slab_offset_ + row * kSlabPitch * kWord;
    const int64_t parts = ceil_div(strips.size(), kStripsPerSlab);
    for (int64_t part = 0; part < parts; ++part) {
      const Range served = strips.part(part, parts);
      for (int64_t first = 0; first < std::ssize(blocks_); first += kBlocksPerSlab) {
        const auto slab = std::span(blocks_).subspan(first, std::min(kBlocksPerSlab, std::ssize(blocks_) - first));
        const Range depth{slab.front().depth.begin, slab.back().depth.end};
        turn_slab(frame, tiling.rows, depth);
        runtime::Lookahead ahead = fetching_beyond(frame, tiling.rows, depth, served);
        for (int64_t strip = served.begin; strip < served.end; ++strip) {
          const int64_t column = strip * strip_width_;
          run_strip({frame.buffers, frame.scratch, ahead}, tiling, {batch, column}, column,
                    {slab, frame.scratch + (strip - served.begin) * strip_sum_bytes()});
        }
      }
    }
  }

  const std::byte* turned_element(const runtime::Frame& frame, int64_t row, int64_t k) const {
    return frame.buffers[kernel_.spec.a.buffer] + (a_offset_ + a_rows_.offset(row) + k * depth_stride_) * kWord;
  }

  /// Fetches what follows a slab while these strips use it, if a slab is one stretch of memory.
  runtime::Lookahead fetching_beyond(const runtime::Frame& frame, Range block, Range depth, Range strips) const {
    const int64_t width = std::min(strips.size() * strip_width_, group_columns_);
    runtime::Lookahead ahead(static_cast<double>(2 * block.size() * depth.size() * width));
    if (block.size() == depth_stride_) {
      ahead.add({turned_element(frame, block.begin, depth.end),
                 turned_element(frame, block.begin, std::min(depth_, depth.end + depth.size()))});
    }
    return ahead;
  }

  void turn_slab(const runtime::Frame& frame, Range block, Range depth) const {
    const int64_t line_length = a_rows_.innermost().extent;
    for (int64_t row = block.begin, end = 0; row < block.end; row = end) {
      end = std::min(block.end, row - row % line_length + line_length);
      transpose_words(turned_element(frame, row, depth.begin), depth_stride_,
                      frame.scratch + slab_offset_ + (row - block.begin) * kSlabPitch * kWord, kSlabPitch, depth.size(),
                      end - row);
    }
  }

  /// The blocks of depth that a strip takes at one visit, and where its sums stay until the next.
  struct Visit {
    std::span<const DepthBlock> blocks;
    std::byte* sums;
  };

  /// A strip's place among the weights.
  struct Place {
    int64_t matrix;
    int64_t column;
  };

  void run_strip(const runtime::Frame& frame, const Tiling& tiling, Place place, int64_t first_column,
                 Visit visit) const {
    const std::optional<ScaledFormat>& scaled = kernel_.spec.scaled;
    const std::byte* const weights = frame.buffers[kernel_.spec.b];
    const std::byte* const b = weights + (place.matrix * padded_columns_ + place.column) * column_bytes_;
    const Range strip{first_column, first_column + std::min(strip_width_, group_columns_ - place.column)};
    const int64_t width = std::min(strip_width_, padded_columns_ - place.column);
    const BoundSimpleEpilogue* const simple = epilogue_.simple && width == strip.size() ? &*epilogue_.simple : nullptr;
    const Tiles& routines = streams_ ? kernel_.streaming_tiles : kernel_.tiles;
    const int lane_bits = std::countr_zero(static_cast<unsigned>(kernel_.spec.panels.lanes));
    TileArguments call{.c_pitch = simple != nullptr ? simple->result_pitch() : kStripColumns * kWord};
    for (const DepthBlock& block : visit.blocks) {
      const bool last = &block == &blocks_.back();
      const bool leaves_strip = &block == &visit.blocks.back() && (last || strip.end < group_columns_);
      const Range next = (leaves_strip ? visit.blocks.front() : *(&block + 1)).bytes;
      const int64_t next_per_tile = tiling.prefetches ? next.size() / tiling.tiles : 0;
      const int64_t operations_per_row = 2 * strip.size() * (block.depth.size() - block.paired_length / 3);
      call.run_offsets = &run_offsets_[block.first_run];
      call.run_count = block.run_count;
      call.run_length = block.run_length;
      call.paired_length = block.paired_length;
      call.row_terms = scaled ? (scaled->row_terms + 2 * block.first_run) * kWord : 0;
      call.accumulate = block.depth.begin;
      call.prefetch_step =
          tiling.prefetches
              ? prefetch_step(next.size(), tiling.tiles * (decodes_ ? block.depth.size() * kWord : block.bytes.size()))
              : 0;
      const auto decoded = [&](int64_t column) {
        return frame.scratch + decoded_offset_ + column * block.depth.size() * kWord;
      };
      for (int64_t column = 0; decodes_ && column < width; column += panel_width_) {
        const int64_t panel_width = std::min(panel_width_, width - column);
        kernel_.decoders[(panel_width >> lane_bits) - 1](
            BlockDecodingCall{b + column * column_bytes_ + block.bytes.begin * panel_width, decoded(column),
                              block.depth.size(), block.paired_length});
      }
      int64_t unfinished = tiling.rows.begin;
      const auto sums = [&](int64_t row) {
        return visit.sums + (row - (blocks_.size() > 1 ? tiling.rows.begin : unfinished)) * call.c_pitch;
      };
      for (int64_t tile = 0; tile < tiling.tiles; ++tile) {
        const Range band = tiling.band(tile);
        const int64_t row = band.begin - tiling.rows.begin;
        std::byte* const c = simple != nullptr ? simple->result(frame, band.begin, strip.begin) : sums(band.begin);
        call.a_rows = &tiling.a_rows[row];
        if (last && simple == nullptr) epilogue_.prefetch(frame, band, strip);
        for (int64_t column = 0; column < width; column += panel_width_) {
          const int64_t panel_width = std::min(panel_width_, width - column);
          const std::byte* const panel = b + column * column_bytes_;
          call.b = decodes_ ? decoded(column) : panel + block.bytes.begin * panel_width;
          call.prefetch =
              panel + (leaves_strip ? width * column_bytes_ : 0) + (next.begin + tile * next_per_tile) * panel_width;
          call.c = c + column * kWord;
          if (scaled) {
            call.column_terms =
                weights + scaled->column_terms(place.matrix, place.column + column, block.first_run) * kWord;
            call.column_starts = weights + (scaled->column_starts(place.matrix) + place.column + column) * kWord;
          }
          if (last && simple != nullptr) simple->describe_tile(frame, band.begin, strip.begin + column, call.finish);
          routines[(panel_width >> lane_bits) - 1][band.size() - 1](call);
        }
        frame.lookahead.advance(band.size() * operations_per_row);
        if (last && simple == nullptr &&
            ((band.end - unfinished) * width >= kSumsPerEpilogueCall || band.end == tiling.rows.end)) {
          epilogue_.general.run(frame.beyond(epilogue_offset_), {unfinished, band.end}, strip,
                                {reinterpret_cast<const float*>(sums(unfinished)), call.c_pitch});
          unfinished = band.end;
        }
      }
    }
  }

  const ContractionKernel& kernel_;
  BoundLayout a_rows_;
  int64_t a_offset_;
  int64_t groups_;
  int64_t group_stride_;
  int64_t group_columns_;
  int64_t padded_columns_;
  int64_t panel_width_;
  int64_t tile_rows_;
  bool streams_;  // Then a strip is one panel, so that the weights are read in order.
  int64_t strip_width_;
  int64_t strips_per_group_;
  int64_t element_bytes_;
  BoundEpilogue epilogue_;
  int64_t depth_ = 0;         // In words.
  int64_t depth_stride_ = 0;  // Of a left operand that is turned.
  int64_t column_bytes_ = 0;
  int64_t block_rows_ = 0;
  bool decodes_ = false;
  // In the scratch, after the sums:
  int64_t slab_offset_ = 0;
  int64_t decoded_offset_ = 0;
  int64_t epilogue_offset_ = 0;
  std::vector<int64_t> run_offsets_;
  std::vector<DepthBlock> blocks_;
};

std::unique_ptr<runtime::BoundKernel> ContractionKernel::bind(const SizeValues& sizes) const {
  return std::make_unique<BoundContraction>(*this, sizes);
}

}  // namespace

std::unique_ptr<runtime::Kernel> make_contraction_kernel(Contraction contraction, const LoopNest& epilogue,
                                                         std::span<const runtime::Buffer> buffers, CodeLibrary& code) {
  return std::make_unique<ContractionKernel>(std::move(contraction), epilogue, buffers, code);
}

}  // namespace fusewright::native
