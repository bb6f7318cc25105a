#include "engines/native/kernels/transpose.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

#include "base/every_width.h"
#include "engines/native/codegen/target.h"

namespace fusewright::native {
namespace {

/// A block this wide fills whole cache lines on both sides.
constexpr int64_t kBlock = kCacheLine / kWord;

template <class Element>
struct Square {
  using Row __attribute__((vector_size(16))) = Element;
  static constexpr int64_t kSide = sizeof(Row) / sizeof(Element);

  /// The elements of one half of each, in turns.
  template <int64_t kFirst, int64_t... kLanes>
  static Row interleave(Row a, Row b, std::integer_sequence<int64_t, kLanes...> /*lanes*/) {
    return __builtin_shufflevector(a, b, (kFirst + kLanes / 2 + kLanes % 2 * kSide)...);
  }

  static void transpose(const std::byte* from, int64_t from_pitch, std::byte* to, int64_t to_pitch) {
    constexpr auto kLanes = std::make_integer_sequence<int64_t, kSide>();
    struct Held {
      Row row;
    };
    std::array<Held, kSide> rows;  // NOLINT(*-member-init): filled at once.
#pragma GCC unroll 16
    for (int64_t index = 0; index < kSide; ++index) std::memcpy(&rows[index], from + index * from_pitch, sizeof(Row));
#pragma GCC unroll 4
    for (int64_t round = 1; round < kSide; round *= 2) {
      const std::array before = rows;
#pragma GCC unroll 8
      for (int64_t index = 0; index < kSide / 2; ++index) {
        rows[2 * index].row = interleave<0>(before[index].row, before[index + kSide / 2].row, kLanes);
        rows[2 * index + 1].row = interleave<kSide / 2>(before[index].row, before[index + kSide / 2].row, kLanes);
      }
    }
#pragma GCC unroll 16
    for (int64_t index = 0; index < kSide; ++index) std::memcpy(to + index * to_pitch, &rows[index], sizeof(Row));
  }
};

/// Goes along the source's rows, eight or more at a time. Pitches count bytes. The last square of each side overlaps
/// the one before it.
template <class Element>
void transpose_along(const std::byte* from, int64_t from_pitch, std::byte* to, int64_t to_pitch, int64_t rows,
                     int64_t columns) {
  constexpr int64_t kSide = Square<Element>::kSide;
  constexpr int64_t kSize = sizeof(Element);
  constexpr int64_t kHeight = std::max<int64_t>(kSide, 8);
  for (int64_t band = 0; band < rows; band += kHeight) {
    for (int64_t across = 0; across < columns; across += kSide) {
      const int64_t column = std::min(across, columns - kSide);
#pragma GCC unroll 2
      for (int64_t down = 0; down < kHeight; down += kSide) {
        const int64_t row = std::min(band + down, rows - kSide);
        Square<Element>::transpose(from + row * from_pitch + column * kSize, from_pitch,
                                   to + column * to_pitch + row * kSize, to_pitch);
      }
    }
  }
}

/// For a result whose rows would push each other out of the cache before their lines are full.
template <class Element>
void transpose_by_tiles(const std::byte* from, int64_t from_pitch, std::byte* to, int64_t to_pitch, int64_t rows,
                        int64_t columns) {
  constexpr int64_t kSide = Square<Element>::kSide;
  constexpr int64_t kSize = sizeof(Element);
  constexpr int64_t kTilePitch = 4 * kCacheLine;
  constexpr int64_t kWidth = 64;
  alignas(kCacheLine) std::array<std::byte, kWidth * kTilePitch> tile;  // NOLINT(*-member-init): written first.
  for (int64_t down = 0; down < rows; down += kTilePitch / kSize) {
    const int64_t row = std::min(down, rows - kSide);
    const int64_t height = std::min(kTilePitch / kSize, rows - row);
    for (int64_t across = 0; across < columns; across += kWidth) {
      const int64_t column = std::min(across, columns - kSide);
      const int64_t width = std::min(kWidth, columns - column);
      transpose_along<Element>(from + row * from_pitch + column * kSize, from_pitch, tile.data(), kTilePitch, height,
                               width);
      copy_lines(tile.data(), kTilePitch, to + column * to_pitch + row * kSize, to_pitch, width, height * kSize);
    }
  }
}

/// Pitches count elements.
template <class Element>
void transpose(const std::byte* from, int64_t from_pitch, std::byte* to, int64_t to_pitch, int64_t rows,
               int64_t columns) {
  constexpr int64_t kSize = sizeof(Element);
  constexpr int64_t kCrowdingPitch = 8 * kCacheLine;
  constexpr int64_t kWidth = 256;
  from_pitch *= kSize;
  to_pitch *= kSize;
  if (std::min(rows, columns) < Square<Element>::kSide) {
    for (int64_t row = 0; row < rows; ++row) {
#pragma GCC unroll 4
      for (int64_t column = 0; column < columns; ++column)
        std::memcpy(to + column * to_pitch + row * kSize, from + row * from_pitch + column * kSize, kSize);
    }
  } else if (to_pitch % kCrowdingPitch == 0) {
    transpose_by_tiles<Element>(from, from_pitch, to, to_pitch, rows, columns);
  } else {
    for (int64_t part = 0, parts = ceil_div(columns, kWidth); part < parts; ++part) {
      const Range strip = Range{0, columns}.part(part, parts);
      transpose_along<Element>(from + strip.begin * kSize, from_pitch, to + strip.begin * to_pitch, to_pitch, rows,
                               strip.size());
    }
  }
}

class BoundTranspose final : public runtime::BoundKernel {
 public:
  BoundTranspose(const Transposition& spec, const SizeValues& sizes)
      : spec_(spec),
        from_(spec.from.layout, sizes),
        to_(spec.to.layout, sizes),
        from_offset_(sizes(spec.from.offset)),
        to_offset_(sizes(spec.to.offset)),
        source_rows_{sizes(spec.rows.extent), sizes(spec.rows.stride)},
        source_columns_{sizes(spec.columns.extent), sizes(spec.columns.stride)} {
    rows = from_.count() * ceil_div(source_rows_.extent, kBlock);
    columns = ceil_div(source_columns_.extent, kBlock);
    cycles = static_cast<double>(from_.count() * source_rows_.extent * source_columns_.extent);
    prefers_column_cuts = from_.count() == 1 && source_columns_.extent > source_rows_.extent;
  }

  void run(const runtime::Frame& frame, Range bands, Range cells) const override {
    const int64_t per_matrix = ceil_div(source_rows_.extent, kBlock);
    const int64_t column = cells.begin * kBlock;
    const int64_t width = std::min(cells.end * kBlock, source_columns_.extent) - column;
    for (int64_t band = bands.begin; band < bands.end;) {
      const int64_t matrix = band / per_matrix;
      const int64_t row = band % per_matrix * kBlock;
      const int64_t next = std::min(bands.end, (matrix + 1) * per_matrix);
      const int64_t from = from_offset_ + from_.offset(matrix) + row * source_rows_.stride + column;
      const int64_t to = to_offset_ + to_.offset(matrix) + column * source_columns_.stride + row;
      auto* move = &transpose<uint32_t>;
      if (spec_.element_bytes == 1) move = &transpose<uint8_t>;
      if (spec_.element_bytes == 2) move = &transpose<uint16_t>;
      move(frame.buffers[spec_.from.buffer] + from * spec_.element_bytes, source_rows_.stride,
           frame.buffers[spec_.to.buffer] + to * spec_.element_bytes, source_columns_.stride,
           std::min((next - band) * kBlock, source_rows_.extent - row), width);
      band = next;
    }
  }

 private:
  const Transposition& spec_;
  BoundLayout from_;
  BoundLayout to_;
  int64_t from_offset_;
  int64_t to_offset_;
  BoundLayout::BoundRun source_rows_;
  BoundLayout::BoundRun source_columns_;
};

class TransposeKernel final : public runtime::Kernel {
 public:
  explicit TransposeKernel(Transposition spec) : spec_(std::move(spec)) {
    reads = {{spec_.from.buffer}};
    writes = {{spec_.to.buffer}};
  }
  std::unique_ptr<runtime::BoundKernel> bind(const SizeValues& sizes) const override {
    return std::make_unique<BoundTranspose>(spec_, sizes);
  }
  std::string describe(const SizeValues& sizes) const override {
    return fmt::format("transpose {}x{}x{}", BoundLayout(spec_.from.layout, sizes).count(), sizes(spec_.rows.extent),
                       sizes(spec_.columns.extent));
  }

 private:
  Transposition spec_;
};

}  // namespace

FUSEWRIGHT_EVERY_WIDTH void copy_lines(const std::byte* from, int64_t from_pitch, std::byte* to, int64_t to_pitch,
                                       int64_t lines, int64_t bytes) {
  constexpr int64_t kStep = 32;
  for (int64_t line = 0; line < lines; ++line, from += from_pitch, to += to_pitch) {
    if (bytes < kStep) {
      std::memcpy(to, from, bytes);
      continue;
    }
    for (int64_t done = 0; done + kStep < bytes; done += kStep) std::memcpy(to + done, from + done, kStep);
    std::memcpy(to + bytes - kStep, from + bytes - kStep, kStep);
  }
}

void transpose_words(const std::byte* from, int64_t from_pitch, std::byte* to, int64_t to_pitch, int64_t rows,
                     int64_t columns) {
  transpose<uint32_t>(from, from_pitch, to, to_pitch, rows, columns);
}

std::unique_ptr<runtime::Kernel> make_transpose_kernel(Transposition transposition) {
  return std::make_unique<TransposeKernel>(std::move(transposition));
}

}  // namespace fusewright::native
