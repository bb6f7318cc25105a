#include "engines/native/lowering/grouped_operand.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/number_formats.h"
#include "engines/native/kernels/grouped_weights.h"
#include "engines/native/lowering/cpu_backend.h"
#include "engines/native/lowering/term.h"

namespace fusewright::native {
namespace {

constexpr int64_t kLeastGroup = 16;
constexpr int64_t kMostGroup = 128;

int depth_axis(const Coded& b) { return static_cast<int>(b.codes.rank()) - 2; }
int code_bits(const Coded& b) { return std::min(b.form.bits, bits_of(b.codes.type)); }

/// The depth over which a column's scale stays the same.
int64_t block_of(const Coded& b) {
  if (b.is_uniform_along(depth_axis(b))) return b.codes.shape[depth_axis(b)].hint();
  return b.form.axis == depth_axis(b) ? b.form.block : 1;
}
int64_t group_of(const Coded& b) { return std::gcd(block_of(b), kMostGroup); }

/// Reads the columns of a matrix of codes.
class ColumnReader {
 public:
  ColumnReader(const StageBuilder& builder, const Coded& b)
      : b_(b),
        bytes_(static_cast<const uint8_t*>(builder.static_constant(b.codes)->tensor.data())),
        zero_points_(array_of(builder, b.zero_points)),
        scales_(array_of(builder, *b.scales)) {}

  /// Signed codes and their zero points move up alike.
  void operator()(int64_t index, GroupedColumn& column) const {
    const int bits = b_.form.bits;
    const int mask = (1 << code_bits(b_)) - 1;
    const int sign = is_signed_integer(b_.codes.type) ? (mask + 1) / 2 : 0;
    const int64_t step = b_.codes.strides[depth_axis(b_)].hint() * bits;
    int64_t position = (b_.codes.offset.hint() + index * b_.codes.strides.back().hint()) * bits;
    for (uint8_t& code : column.codes) {
      code = ((bytes_[position >> 3] >> (position & 7)) & mask) ^ sign;
      position += step;
    }
    const int64_t groups_in_block = block_of(b_) / group_of(b_);
    for (int64_t group = 0; group < std::ssize(column.scales); ++group) {
      const auto read = [&](const prim::Array& array) {
        const std::vector<prim::Array::Axis>& axes = array.axes();
        const int64_t offset = group / groups_in_block * axes[depth_axis(b_)].stride + index * axes.back().stride;
        return prim::load_number(array.type(), array.address(offset));
      };
      column.zero_points[group] = static_cast<uint8_t>(read(zero_points_) + sign);
      column.scales[group] = static_cast<float>(read(scales_));
    }
  }

 private:
  const Coded& b_;
  const uint8_t* bytes_;
  prim::Array zero_points_;
  prim::Array scales_;
};

bool is_finite(const prim::Array& array) {
  std::vector<double> numbers(array.elements());
  array.read<double>(0, numbers);
  return std::ranges::all_of(numbers, [](double number) { return std::isfinite(number); });
}

}  // namespace

bool can_group(const StageBuilder& builder, const Coded& b) {
  const int depth = depth_axis(b);
  const auto is_one_matrix = [&](const Strided& x) {
    return std::ranges::none_of(row_major(depth), [&](int axis) { return x.moves(axis); });
  };
  return b.scales && is_constant(builder, b) && code_bits(b) <= 8 && b.codes.moves(depth) && b.codes.moves(depth + 1) &&
         is_one_matrix(b.codes) && is_one_matrix(b.zero_points) && is_one_matrix(*b.scales) &&
         (b.form.block == 1 || b.form.axis == depth) && group_of(b) >= kLeastGroup &&
         is_finite(array_of(builder, compacted(*b.scales)));
}

Products grouped_products(StageBuilder& builder, const Coded& b) {
  const Target& target = cpu_of(builder).code.target();
  const std::string layer = builder.origin_label();
  const Precision asked = builder.compilation.precisions.of(layer);
  // Eight-bit codes leave int16 too few bits for the ratios between several scales.
  const bool rounds_little = code_bits(b) <= 4 || b.is_uniform_along(depth_axis(b));
  const bool wants_integers = is_integer_precision(asked);
  const bool in_int16 = (b.form.allows_rounding || (wants_integers && rounds_little)) &&
                        group_of(b) >= 2 * target.lanes && has_precision(target, Precision::Int16);
  Products products{in_int16 ? Precision::Int16 : Precision::Float32};
  products.groups = {code_bits(b) <= 4 ? 4 : 8, group_of(b) / products.elements_per_word()};
  if (!b.form.allows_rounding) builder.graph.layers[layer] = products.precision;
  return products;
}

BufferId grouped_weights(StageBuilder& builder, const Coded& b, const ScaledFormat& format) {
  const std::string form =
      fmt::format("{}{} {} {} {} {}", format.products.describe(), b.form.bits, format.depth,
                  describe_walk(b.codes.access({depth_axis(b), depth_axis(b) + 1})),
                  fingerprint(builder, compacted(b.zero_points)), fingerprint(builder, compacted(*b.scales)));
  return builder.derived_constant(
      *builder.static_constant(b.codes), form, DType::Float32, format.weight_words(), [&](std::byte* to) {
        encode_grouped_weights(format, b.codes.shape.back().hint(), ColumnReader(builder, b),
                               reinterpret_cast<float*>(to), builder.compilation.threads);
      });
}

}  // namespace fusewright::native
