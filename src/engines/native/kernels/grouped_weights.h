#pragma once

#include <functional>

#include "engines/native/kernels/scaled_products.h"

/// Weights that stay as the model quantised them, in a `ScaledFormat` whose products have `groups`.
///
/// For each group of depth, a panel holds its columns' scales, their zero points, and then vectors of codes. A lane
/// holds one column's codes for several successive words, from its low bits up; for int16, each half of it does so for
/// its element of those words. In float32 the weights are exactly the model's. In int16 a group's scale is rounded to a
/// whole multiple of its block's, which errs by about 4e-4 for four-bit codes.
namespace fusewright::native {

/// One column. Codes and zero points are not negative, and the last two vectors have an element for each group.
struct GroupedColumn {
  std::vector<uint8_t> codes;
  std::vector<uint8_t> zero_points;
  std::vector<float> scales;
};

/// Writes the whole format, for one matrix with finite scales. `read` fills in a column, and is called from many
/// threads.
void encode_grouped_weights(const ScaledFormat& format, int64_t columns,
                            const std::function<void(int64_t column, GroupedColumn&)>& read, float* scaled,
                            int threads);

/// Decodes one block of a panel into plain words, for tiles that would otherwise each decode it.
struct BlockDecodingCall {
  const void* groups;
  void* words;
  int64_t length;  ///< In words, as is the part that is paired.
  int64_t paired_length;
};
Routine request_block_decoding(CodeLibrary& code, Products products, int vectors);

/// Emits the code that turns one group of a panel back into words.
class GroupDecoder {
 public:
  GroupDecoder(Products products, int vectors, ir::Address group);

  /// How many words a lane of codes holds.
  static int words_per_lane(Products products) {
    return 32 / static_cast<int>(products.groups.bits * products.elements_per_word());
  }
  /// The codes of the words from `first` on, which is a multiple of `words_per_lane`.
  void load_codes(ir::Value first);
  /// One of those words, for each vector of the panel.
  std::vector<ir::Value> decode(int word) const;

 private:
  Products products_;
  ir::Address first_codes_;
  std::vector<ir::Value> scales_;
  std::vector<ir::Value> zero_points_;
  std::vector<ir::Value> codes_;
};

}  // namespace fusewright::native
