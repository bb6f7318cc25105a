#pragma once

#include "engines/native/codegen/target.h"
#include "engines/native/loops/layout.h"

namespace fusewright::native {

/// How the right operand of a contraction is packed: matrix by matrix, each cut into panels of `vectors` vectors (the
/// last as few as hold the rest, padded with zeros), each panel stored depth by depth.
struct PanelShape {
  int lanes;
  int vectors;

  /// The shape that leaves the fewest narrow panels, with no more than `most` vectors.
  static PanelShape for_columns(const Target& target, Dim columns, int most);
  int64_t width() const { return int64_t{lanes} * vectors; }
  Dim padded(Dim columns) const { return ceil_div(columns, Dim(lanes)) * lanes; }
};

/// Matrices to pack into words. Shorter elements that follow one another in depth share a word, and each run of `run`
/// of them is filled up with zeros.
struct Packing {
  Access matrices;  ///< The start of each.
  Layout depth;
  Run columns;
  PanelShape panels;

  int64_t element_bytes = kWord;
  Dim run = 1;

  Dim depth_words() const {
    return exact_div(count_of(depth), run).value() * ceil_div(run * element_bytes, Dim(kWord));
  }
  Dim packed_words() const { return count_of(matrices.layout) * depth_words() * panels.padded(columns.extent); }
};

/// A packing with its sizes settled. Constant weights go through it once; other operands on each run.
class Packer {
 public:
  Packer(const Packing& packing, const SizeValues& sizes);

  int64_t matrices() const { return matrices_.count(); }
  int64_t panels() const { return ceil_div(columns_, shape_.width()); }
  int64_t depth() const { return depth_words_; }
  int64_t width(int64_t panel) const { return std::min(shape_.width(), padded_columns() - panel * shape_.width()); }
  int64_t padded_columns() const { return round_up(columns_, shape_.lanes); }
  /// Where a panel lies among the packed words.
  int64_t offset(int64_t matrix, int64_t panel) const {
    return (matrix * padded_columns() + panel * shape_.width()) * depth();
  }
  /// `buffer` need not be aligned.
  void pack(const std::byte* buffer, int64_t matrix, int64_t panel, float* packed) const;

  /// Some of the depth of some whole panels, of a float32 matrix.
  struct Block {
    int64_t matrix;
    Range columns;
    Range depth;
  };
  /// As if the block were all of its matrix.
  void pack(const std::byte* buffer, const Block& block, float* packed) const;
  const std::byte* element(const std::byte* buffer, int64_t matrix, int64_t column) const {
    return buffer + (offset_ + matrices_.offset(matrix) + column * column_stride_) * element_bytes_;
  }

 private:
  void pack_lines(const std::byte* from, int64_t count, int64_t lines, float* to, int64_t pitch) const;
  template <class Code>
  void pack_codes(const std::byte* start, int64_t count, int64_t pitch, float* packed) const;

  BoundLayout matrices_;
  BoundLayout depth_;
  int64_t offset_;
  int64_t columns_;
  int64_t column_stride_;
  PanelShape shape_;
  int64_t element_bytes_;
  int64_t run_;
  int64_t depth_words_;
};

std::unique_ptr<runtime::Kernel> make_packing_kernel(Packing packing, BufferId packed);

}  // namespace fusewright::native
