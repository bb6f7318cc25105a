#include "engines/native/kernels/transpose.h"

#include <array>
#include <cstring>

#include "engines/native/codegen/target.h"

namespace fusewright::native {
namespace {

/// A block this wide fills whole cache lines on both sides.
constexpr int64_t kBlock = kCacheLine / kWord;

using Words = uint32_t __attribute__((vector_size(16)));

inline void transpose_4x4(const std::byte* from, int64_t from_pitch, std::byte* to, int64_t to_pitch) {
  const auto row = [&](int64_t index) {
    Words words;
    std::memcpy(&words, from + index * from_pitch * kWord, sizeof words);
    return words;
  };
  const auto put = [&](int64_t index, Words words) {
    std::memcpy(to + index * to_pitch * kWord, &words, sizeof words);
  };
  const auto low = [](Words a, Words b) { return __builtin_shufflevector(a, b, 0, 4, 1, 5); };
  const auto high = [](Words a, Words b) { return __builtin_shufflevector(a, b, 2, 6, 3, 7); };
  const std::array<Words, 4> mixed{low(row(0), row(2)), low(row(1), row(3)), high(row(0), row(2)),
                                   high(row(1), row(3))};
  put(0, low(mixed[0], mixed[1]));
  put(1, high(mixed[0], mixed[1]));
  put(2, low(mixed[2], mixed[3]));
  put(3, high(mixed[2], mixed[3]));
}

void transpose_bytes(const std::byte* from, int64_t from_pitch, std::byte* to, int64_t to_pitch, int64_t rows,
                     int64_t columns) {
  constexpr int64_t kColumnsTogether = 256;
  for (int64_t first = 0; first < columns; first += kColumnsTogether) {
    const int64_t end = std::min(columns, first + kColumnsTogether);
    for (int64_t row = 0; row < rows; ++row) {
#pragma GCC unroll 4
      for (int64_t column = first; column < end; ++column)
        to[column * to_pitch + row] = from[row * from_pitch + column];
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
    prefers_column_cuts = source_columns_.extent > source_rows_.extent;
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
      const auto transpose = spec_.element_bytes == 1 ? transpose_bytes : transpose_words;
      transpose(frame.buffers[spec_.from.buffer] + from * spec_.element_bytes, source_rows_.stride,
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
  const auto source = [&](int64_t row, int64_t column) { return from + (row * from_pitch + column) * kWord; };
  const auto destination = [&](int64_t row, int64_t column) { return to + (column * to_pitch + row) * kWord; };
  const int64_t whole_rows = rows / 4 * 4;
  const int64_t whole_columns = columns / 4 * 4;
  for (int64_t band = 0; band < whole_rows; band += kBlock) {
    for (int64_t column = 0; column < whole_columns; column += 4) {
      for (int64_t row = band; row < std::min(band + kBlock, whole_rows); row += 4) {
        transpose_4x4(source(row, column), from_pitch, destination(row, column), to_pitch);
      }
    }
  }
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t column = row < whole_rows ? whole_columns : 0; column < columns; ++column) {
      std::memcpy(destination(row, column), source(row, column), kWord);
    }
  }
}

std::unique_ptr<runtime::Kernel> make_transpose_kernel(Transposition transposition) {
  return std::make_unique<TransposeKernel>(std::move(transposition));
}

}  // namespace fusewright::native
