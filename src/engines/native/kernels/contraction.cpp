#include "engines/native/kernels/contraction.h"

#include <algorithm>
#include <array>
#include <bit>

#include "engines/native/kernels/block_packer.h"
#include "engines/native/kernels/epilogue.h"
#include "engines/native/kernels/grouped_weights.h"
#include "engines/native/kernels/register_tile.h"
#include "engines/native/kernels/turned_operand.h"

namespace fusewright::native {
namespace {

/// A strip is as many panels as fit this width: the unit of the grid's columns and of a call to the epilogue.
constexpr int64_t kStripColumns = 64;

/// Rows that pass over one block of weights. Weights that stay in cache need few, which keeps the output's lines whole.
constexpr int64_t kCachedWeightBytes = 256 << 10;
constexpr int64_t kBlockRowsForCachedWeights = 48;
/// Other weights are fetched for each block, which is then as many rows as stay in cache, within these bounds.
constexpr int64_t kLeftOperandBytes = 512 << 10;
constexpr int64_t kMinBlockRows = 132;
/// Weights that the kernel packs are packed again for each block, so threads share them out by columns sooner.
constexpr int64_t kRowsWorthPacking = 128;
/// Each slab of a left operand that is turned has so many rows, and serves so many strips.
constexpr int64_t kTurnedRows = 144;
constexpr int64_t kStripsPerSlab = 12;

/// Up to this size, each core keeps all of a step's weights near, and few rows pay for reading them. A thread then has
/// its own sequences from step to step.
constexpr int64_t kStepWeightBytes = 1 << 20;
constexpr int64_t kRowsSharingStepWeights = 4;
/// What a row of a strip costs however shallow it is.
constexpr double kLeastCyclesPerRow = 12;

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
        !spec.rereads_weights && !spec.packs_b && weights.is_static() && weights.hint() * kWord > kCachedWeightBytes;
    may_stream = (from_memory || spec.products.is_grouped()) &&
                 (spec.rows_per_batch.hint() <= tile_rows || (any_rows && spec.rows_may_be_few));
    // With one set of sums for a single row, each multiply-add would wait for the one before.
    const int chains = spec.rereads_weights && spec.rows_per_batch == 1 ? 2 : 1;
    for (int vectors = 1; vectors <= widest; ++vectors) {
      if (spec.columns.is_static() && vectors != widest && vectors != last) continue;
      if (spec.products.is_grouped()) decoders[vectors - 1] = request_block_decoding(code, spec.products, vectors);
      for (int count = 1; count <= most_rows; ++count) {
        const auto request = [&](Prefetch prefetch) {
          return request_register_tile(code, spec.products, count, vectors, prefetch, chains);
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
        batch_rows_(sizes(kernel.spec.rows_per_batch)),
        a_offset_(sizes(kernel.spec.a.offset)),
        groups_(sizes(kernel.spec.groups.extent)),
        group_stride_(sizes(kernel.spec.groups.stride)),
        group_columns_(sizes(kernel.spec.columns)),
        padded_columns_(round_up(group_columns_, kernel.spec.panels.lanes)),
        panel_width_(kernel.spec.panels.width()),
        tile_rows_(max_tile_rows(kernel.target, kernel.spec.products, kernel.spec.panels.vectors)),
        streams_(kernel.may_stream && batch_rows_ <= tile_rows_),
        strip_width_(streams_ ? panel_width_ : kStripColumns / panel_width_ * panel_width_),
        strips_per_group_(ceil_div(group_columns_, strip_width_)),
        element_bytes_(kernel.spec.element_bytes()),
        epilogue_(kernel.epilogue.bind(sizes)),
        depth_(kernel.spec, sizes),
        column_bytes_(kernel.spec.products.weight_bytes(depth_.words)),
        decodes_(kernel.spec.products.is_grouped() && !streams_) {
    if (kernel.spec.turns_a) turned_.emplace(kernel.spec, sizes);
    if (kernel.spec.packs_b) packer_.emplace(*kernel.spec.packs_b, sizes);
    rows = a_rows_.count();
    columns = groups_ * strips_per_group_;
    shared_bytes = groups_ * padded_columns_ * column_bytes_;
    const bool is_near = kernel.spec.is_step && shared_bytes <= kStepWeightBytes;
    sharing_rows = is_near ? std::min(batch_rows_, kRowsSharingStepWeights) : batch_rows_;
    least_band = packer_ ? kRowsWorthPacking : 1;
    operations =
        2.0 * static_cast<double>(rows * groups_ * group_columns_) * static_cast<double>(depth_.multiplications);
    const double weight_bytes_per_cycle = kernel.spec.rereads_weights ? 32 : 8;
    const double empty_lanes =
        static_cast<double>(padded_columns_) / static_cast<double>(std::max<int64_t>(group_columns_, 1));
    cycles = std::max(operations * empty_lanes / (2 * kernel.target.lanes),
                      kLeastCyclesPerRow * static_cast<double>(rows * columns)) +
             static_cast<double>(shared_bytes) / weight_bytes_per_cycle;
    prefers_column_cuts = rows == batch_rows_ && group_columns_ >= rows && !turned_;
    block_rows_ = choose_block_rows();
    slab_offset_ = (turned_ ? std::min(strips_per_group_, kStripsPerSlab) : 1) * strip_sum_bytes();
    block_offset_ = slab_offset_ + (turned_ ? block_rows_ * TurnedOperand::kPitch : 0);
    epilogue_offset_ = block_offset_ + (decodes_ || packer_ ? depth_.longest * kStripColumns * kWord : 0);
    scratch_bytes = epilogue_offset_ + epilogue_.general.scratch_bytes();
    cycles += static_cast<double>(rows * groups_ * group_columns_) * kernel.epilogue.cycles_per_point();
  }

  void run(const runtime::Frame& frame, Range band, Range strips) const override {
    for (int64_t first = band.begin; first < band.end;) {
      const int64_t batch = first / batch_rows_;
      const Range in_batch{first, std::min(band.end, (batch + 1) * batch_rows_)};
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
        if (turned_) {
          run_turned_block(frame, batch, tiling, strips);
        } else if (kernel_.spec.rereads_weights && takes_turn_backwards()) {
          for (int64_t strip = strips.end; strip > strips.begin; --strip)
            run_block(frame, batch, tiling, {strip - 1, strip});
        } else {
          run_block(frame, batch, tiling, strips);
        }
      }
      first = in_batch.end;
    }
  }

 private:
  int64_t choose_block_rows() const {
    if (turned_) return kTurnedRows;
    if (packer_) return kMaxBlockRows;
    if (shared_bytes <= kCachedWeightBytes && !decodes_) return kBlockRowsForCachedWeights;
    return std::clamp(kLeftOperandBytes / (depth_.words * kWord), kMinBlockRows, kMaxBlockRows);
  }

  /// True on every other call by this thread. Weights that overflow a cache are then read first where it still has
  /// them.
  bool takes_turn_backwards() const {
    thread_local uint64_t directions = 0;  // A bit for each kernel. Two that share one lose only the gain.
    const uint64_t own = uint64_t{1} << (kernel_.spec.b % 64);
    return ((directions ^= own) & own) != 0;
  }

  int64_t strip_sum_bytes() const { return block_rows_ * kStripColumns * kWord; }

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
                {depth_.blocks, frame.scratch});
    }
  }

  void run_turned_block(const runtime::Frame& frame, int64_t batch, const Tiling& tiling, Range strips) const {
    for (int64_t row = 0; row < tiling.rows.size(); ++row)
      tiling.a_rows[row] = frame.scratch + slab_offset_ + row * TurnedOperand::kPitch;
    for (int64_t group = strips.begin / strips_per_group_; group * strips_per_group_ < strips.end; ++group) {
      const int64_t first = group * strips_per_group_;
      const Range in_group{std::max<int64_t>(strips.begin - first, 0), std::min(strips.end - first, strips_per_group_)};
      const int64_t parts = ceil_div(in_group.size(), kStripsPerSlab);
      for (int64_t part = 0; part < parts; ++part) run_slabs(frame, batch, group, tiling, in_group.part(part, parts));
    }
  }

  /// Here the depth is outside the strips, so that a slab is used while it is in cache.
  void run_slabs(const runtime::Frame& frame, int64_t batch, int64_t group, const Tiling& tiling, Range strips) const {
    const int64_t width = std::min(strips.size() * strip_width_, group_columns_);
    for (std::span rest(depth_.blocks); !rest.empty();) {
      const auto blocks = rest.first(std::min(kBlocksPerSlab, std::ssize(rest)));
      rest = rest.subspan(blocks.size());
      const Range depth{blocks.front().depth.begin, blocks.back().depth.end};
      turned_->turn(frame, {group, tiling.rows, depth}, frame.scratch + slab_offset_);
      runtime::Lookahead ahead(static_cast<double>(2 * tiling.rows.size() * depth.size() * width));
      ahead.add(
          turned_->source(frame, {group, tiling.rows, {depth.end, std::min(depth_.words, depth.end + depth.size())}}));
      for (int64_t strip = strips.begin; strip < strips.end; ++strip) {
        const int64_t column = strip * strip_width_;
        run_strip({frame.buffers, frame.scratch, ahead}, tiling, {batch * groups_ + group, column},
                  group * group_columns_ + column,
                  {blocks, frame.scratch + (strip - strips.begin) * strip_sum_bytes()});
      }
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

  /// Where a panel lies of a block that is decoded or packed here.
  std::byte* made_panel(const runtime::Frame& frame, const DepthBlock& block, int64_t column) const {
    return frame.scratch + block_offset_ + column * block.depth.size() * kWord;
  }

  void decode(const runtime::Frame& frame, const DepthBlock& block, const std::byte* strip, int64_t width) const {
    for (int64_t column = 0; column < width; column += panel_width_) {
      const int64_t panel_width = std::min(panel_width_, width - column);
      kernel_.decoders[panel_width / kernel_.spec.panels.lanes - 1](
          BlockDecodingCall{strip + column * column_bytes_ + block.bytes.begin * panel_width,
                            made_panel(frame, block, column), block.depth.size(), block.paired_length});
    }
  }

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
      const bool last = &block == &depth_.blocks.back();
      const bool leaves_strip =
          &block == &visit.blocks.back() && (last || place.column + strip.size() < group_columns_);
      const Range next = (leaves_strip ? visit.blocks.front() : *(&block + 1)).bytes;
      const int64_t next_per_tile = tiling.prefetches ? next.size() / tiling.tiles : 0;
      const int64_t operations_per_row = 2 * strip.size() * (block.depth.size() - block.paired_length / 3);
      call.run_offsets = &depth_.run_offsets[block.first_run];
      call.run_count = block.run_count;
      call.run_length = block.run_length;
      call.paired_length = block.paired_length;
      call.row_terms = scaled ? (scaled->row_terms + 2 * block.first_run) * kWord : 0;
      call.accumulate = block.depth.begin;
      call.prefetch_step =
          tiling.prefetches
              ? prefetch_step(next.size(), tiling.tiles * (decodes_ ? block.depth.size() * kWord : block.bytes.size()))
              : 0;
      if (decodes_) decode(frame, block, b, width);
      const Packer::Block unpacked{place.matrix, {place.column, place.column + strip.size()}, block.depth};
      if (packer_) packer_->pack(frame, unpacked, made_panel(frame, block, 0));
      int64_t calls = 0;
      int64_t unfinished = tiling.rows.begin;
      const auto sums = [&](int64_t row) {
        return visit.sums + (row - (depth_.blocks.size() > 1 ? tiling.rows.begin : unfinished)) * call.c_pitch;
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
          call.b = decodes_ || packer_ ? made_panel(frame, block, column) : panel + block.bytes.begin * panel_width;
          call.prefetch =
              panel + (leaves_strip ? width * column_bytes_ : 0) + (next.begin + tile * next_per_tile) * panel_width;
          if (packer_)
            packer_->aim_prefetch(frame, unpacked, calls++, tiling.tiles * ceil_div(width, panel_width_), call);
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
  int64_t batch_rows_;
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
  DepthBlocks depth_;
  int64_t column_bytes_;
  bool decodes_;
  std::optional<TurnedOperand> turned_;
  std::optional<BlockPacker> packer_;
  int64_t block_rows_ = 0;
  // In the scratch, after the sums:
  int64_t slab_offset_ = 0;
  int64_t block_offset_ = 0;
  int64_t epilogue_offset_ = 0;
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
