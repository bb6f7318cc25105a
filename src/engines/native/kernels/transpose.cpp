#include "engines/native/kernels/transpose.h"

#include <array>
#include <cstring>
#include <utility>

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
    for (int64_t index = 0; index < kSide; ++index) std::memcpy(&rows[index], from + index * from_pitch, sizeof(Row));
#pragma GCC unroll 4
    for (int64_t round = 1; round < kSide; round *= 2) {
      const std::array before = rows;
      for (int64_t index = 0; index < kSide / 2; ++index) {
        rows[2 * index].row = interleave<0>(before[index].row, before[index + kSide / 2].row, kLanes);
        rows[2 * index + 1].row = interleave<kSide / 2>(before[index].row, before[index + kSide / 2].row, kLanes);
      }
    }
    for (int64_t index = 0; index < kSide; ++index) std::memcpy(to + index * to_pitch, &rows[index], sizeof(Row));
  }
};

/// Pitches count elements. The last square of each side overlaps the one before it.
template <class Element>
void transpose(const std::byte* from, int64_t from_pitch, std::byte* to, int64_t to_pitch, int64_t rows,
               int64_t columns) {
  constexpr int64_t kSide = Square<Element>::kSide;
  constexpr int64_t kSize = sizeof(Element);
  const auto source = [&](int64_t row, int64_t column) { return from + (row * from_pitch + column) * kSize; };
  const auto destination = [&](int64_t row, int64_t column) { return to + (column * to_pitch + row) * kSize; };
  if (rows < kSide || columns < kSide) {
    for (int64_t row = 0; row < rows; ++row) {
#pragma GCC unroll 4
      for (int64_t column = 0; column < columns; ++column)
        std::memcpy(destination(row, column), source(row, column), kSize);
    }
    return;
  }
  // Where the result's rows lie far apart, each gets several cache lines at one visit.
  const int64_t height = to_pitch >= from_pitch ? 4 * kBlock : kBlock;
  for (int64_t band = 0; band < rows; band += height) {
    for (int64_t across = 0; across < columns; across += kSide) {
      const int64_t column = std::min(across, columns - kSide);
      for (int64_t down = band; down < std::min(band + height, rows); down += kSide) {
        const int64_t row = std::min(down, rows - kSide);
        Square<Element>::transpose(source(row, column), from_pitch * kSize, destination(row, column), to_pitch * kSize);
      }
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

void transpose_words(const std::byte* from, int64_t from_pitch, std::byte* to, int64_t to_pitch, int64_t rows,
                     int64_t columns) {
  transpose<uint32_t>(from, from_pitch, to, to_pitch, rows, columns);
}

std::unique_ptr<runtime::Kernel> make_transpose_kernel(Transposition transposition) {
  return std::make_unique<TransposeKernel>(std::move(transposition));
}

}  // namespace fusewright::native
