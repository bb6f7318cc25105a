#include "primitives/array_contraction.h"

#include <array>

namespace fusewright::prim {
namespace {

/// The side of the square that is summed in registers.
constexpr int64_t kTile = 4;
/// The side of the block of the result that one task computes, and the depth of the operands that it holds at once.
constexpr int64_t kBlock = 128;

/// Arrays whose elements, in row-major order, are batches of [rows, depth], [depth, columns] and [rows, columns].
struct Product {
  const Array& a;
  const Array& b;
  const Array& result;
  int64_t rows;
  int64_t depth;
  int64_t columns;
};

/// A dense matrix with zeros around it up to whole tiles.
template <class Wide>
class Block {
 public:
  /// Rows lie a little over whole tiles apart, so that a column does not fall on a few cache sets.
  Block(int64_t rows, int64_t columns)
      : pitch_(round_up(columns, kTile) + kTile), values_(round_up(rows, kTile) * pitch_) {}

  Wide* row(int64_t index) { return &values_[index * pitch_]; }
  const Wide* row(int64_t index) const { return &values_[index * pitch_]; }

  /// Loads part of an array that is seen as rows of `length` elements.
  void load(const Array& array, int64_t length, int64_t first_row, int64_t rows, Range columns) {
    for (int64_t index = 0; index < rows; ++index) {
      array.read((first_row + index) * length + columns.begin, std::span<Wide>(row(index), columns.size()));
    }
  }

 private:
  int64_t pitch_;
  std::vector<Wide> values_;
};

template <class Wide>
void accumulate_tile(const Block<Wide>& a, const Block<Wide>& b, Block<Wide>& sums, int64_t row, int64_t column,
                     int64_t depth) {
  std::array<std::array<Wide, kTile>, kTile> tile{};
  for (int64_t k = 0; k < depth; ++k) {
#pragma GCC unroll 4
    for (int64_t i = 0; i < kTile; ++i) {
#pragma GCC unroll 4
      for (int64_t j = 0; j < kTile; ++j) tile[i][j] += a.row(row + i)[k] * b.row(k)[column + j];
    }
  }
  for (int64_t i = 0; i < kTile; ++i) {
    for (int64_t j = 0; j < kTile; ++j) sums.row(row + i)[column + j] += tile[i][j];
  }
}

Range block_of(int64_t index, int64_t size) { return {index * kBlock, std::min(size, (index + 1) * kBlock)}; }

template <class Wide>
void multiply_block(const Product& product, int64_t batch, Range rows, Range columns) {
  const int64_t first_row = batch * product.rows + rows.begin;
  Block<Wide> a(rows.size(), std::min(kBlock, product.depth));
  Block<Wide> b(std::min(kBlock, product.depth), columns.size());
  Block<Wide> sums(rows.size(), columns.size());
  for (int64_t step = 0; step < ceil_div(product.depth, kBlock); ++step) {
    const Range depth = block_of(step, product.depth);
    a.load(product.a, product.depth, first_row, rows.size(), depth);
    b.load(product.b, product.columns, batch * product.depth + depth.begin, depth.size(), columns);
    for (int64_t column = 0; column < columns.size(); column += kTile) {
      for (int64_t row = 0; row < rows.size(); row += kTile) accumulate_tile(a, b, sums, row, column, depth.size());
    }
  }
  for (int64_t row = 0; row < rows.size(); ++row) {
    product.result.write((first_row + row) * product.columns + columns.begin,
                         std::span<Wide>(sums.row(row), columns.size()));
  }
}

void multiply(const Product& product, Team& team) {
  const int64_t batches = product.result.elements() / (product.rows * product.columns);
  const int64_t row_blocks = ceil_div(product.rows, kBlock);
  const int64_t column_blocks = ceil_div(product.columns, kBlock);
  // Unsigned arithmetic wraps as every integer type must.
  const auto run_block = is_float(product.result.type()) ? multiply_block<double> : multiply_block<uint64_t>;
  team.parallel_for(batches * row_blocks * column_blocks, [&](int64_t task, int) {
    run_block(product, task / column_blocks / row_blocks, block_of(task / column_blocks % row_blocks, product.rows),
              block_of(task % column_blocks, product.columns));
  });
}

}  // namespace

void run_matmul(const Array& a, const Array& b, const Array& result, Team& team) {
  multiply({a, b, result, a.axes().end()[-2].size, a.axes().back().size, b.axes().back().size}, team);
}

void run_conv(const Conv& conv, const Array& padded, const Array& weights, const Array& result, Team& team) {
  constexpr size_t kSpatial = 2;
  const int64_t images = padded.axes()[0].size;
  const int64_t filters = weights.axes()[0].size;

  // Patches are [image, channel, window.., position..]; the channels of one group lie together.
  std::vector<Array::Axis> patches = {padded.axes()[0], padded.axes()[1]};
  const auto add_spatial_axes = [&](const Array& sizes, const std::vector<int64_t>& steps) {
    for (size_t axis = 0; axis < steps.size(); ++axis) {
      const int64_t size = sizes.axes()[kSpatial + axis].size;
      patches.push_back({size, size == 1 ? 0 : steps[axis] * padded.axes()[kSpatial + axis].stride});
    }
  };
  add_spatial_axes(weights, conv.dilations);
  add_spatial_axes(result, conv.strides);

  std::vector<Array::Axis> repeated_weights = weights.axes();
  repeated_weights.insert(repeated_weights.begin(), {images, 0});
  multiply({weights.restrided(0, std::move(repeated_weights)), padded.restrided(0, std::move(patches)), result,
            filters / conv.groups, weights.elements() / filters, result.elements() / (images * filters)},
           team);
}

}  // namespace fusewright::prim
