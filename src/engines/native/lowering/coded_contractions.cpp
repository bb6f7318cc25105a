#include "engines/native/lowering/coded_contractions.h"

#include <algorithm>

#include "engines/native/lowering/cpu_backend.h"
#include "engines/native/lowering/lower_contractions.h"
#include "engines/native/lowering/term.h"

namespace fusewright::native {
namespace {

using prim::ScalarOp;

/// No sum of fewer products of eight-bit differences overflows.
constexpr int64_t kMostExactDepth = INT32_MAX / (UINT8_MAX * UINT8_MAX);

/// What a matmul and a convolution do differently.
struct Contracting {
  Dim depth;
  std::vector<int> b_depth_axes;
  /// The axis of a that is summed over, if a row of the result has one row of a behind it.
  std::optional<int> a_depth_axis;
  /// The int32 sums for these codes, a's being padded with that scalar.
  std::function<Strided(const Strided& a, const Strided& padding, const Strided& b)> multiply;
  /// Lays what belongs to b's columns along the result's.
  std::function<Strided(const Strided&)> along_columns;
};

class CodedContraction {
 public:
  CodedContraction(StageBuilder& builder, const Coded& a, const Coded& b, Contracting contracting)
      : builder_(builder), a_(a), b_(b), contracting_(std::move(contracting)) {}

  std::optional<Strided> lower() {
    const auto is_short = [](const Coded& x) { return x.is_element_wise() && size_of(x.codes.type) == 1; };
    const auto is_uniform = [&](int axis) {
      return b_.is_uniform_along(axis) && (b_.codes.moves(axis) || b_.codes.shape[axis] == 1);
    };
    if (!is_short(a_) || !is_short(b_) || !std::ranges::all_of(contracting_.b_depth_axes, is_uniform))
      return std::nullopt;
    // An int32 result wraps like the sums, but a scaled one must not.
    if (a_.scales && !guard_less(contracting_.depth, kMostExactDepth)) return std::nullopt;
    const std::optional<Term> in_bytes = sum_bytes();
    const Term sums = in_bytes ? *in_bytes : sum_differences();
    return (a_.scales ? sums.cast(DType::Float32) * (term(*a_.scales) * by_column(term(*b_.scales))) : sums).value();
  }

 private:
  Term term(const Strided& x) const { return {builder_, x}; }
  Term by_column(const Term& x) const { return term(contracting_.along_columns(x.value())); }

  /// Codes less these, as a type that holds every such difference.
  Strided differences(const Strided& codes, const Term& less, DType type) const {
    if (codes.type == type && less.is_everywhere(0)) return codes;
    const Strided distinct = compacted(codes);
    if (builder_.static_constant(codes) == nullptr || builder_.static_constant(less.value()) == nullptr) {
      return expanded((term(codes).cast(type) - less.cast(type)).value(), codes.shape);
    }
    Dims shape = distinct.shape;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (shape[axis] == 1) shape[axis] = less.value().shape[axis];
    }
    return expanded(fold(builder_, prim::Dequantize{},
                         std::array{expanded(distinct, shape), expanded(less.value(), shape)}, type, shape),
                    codes.shape);
  }

  /// At half the rate, but on any CPU and for any zero points.
  Term sum_differences() const {
    const Strided a = differences(a_.codes, term(a_.zero_points), DType::Int16);
    return term(
        contracting_.multiply(a, term(a).like(0).value(), differences(b_.codes, term(b_.zero_points), DType::Int16)));
  }

  /// sum (a - za)(b - zb) = sum a b - za sum b - zb (sum a - K za), with b moved into int8.
  std::optional<Term> sum_bytes() const {
    if (!cpu_of(builder_).code.target().has_integer_dot || a_.codes.type != DType::UInt8 || !is_constant(builder_, b_))
      return std::nullopt;
    const Term b_zero = term(b_.zero_points).cast(DType::Int32);
    const DType type = b_.codes.type;
    const Term move =
        type == DType::Int8 || type == DType::UInt8 ? b_zero.like(type == DType::UInt8 ? 128 : 0) : b_zero;
    const Term rest = b_zero - move;
    const bool needs_row_sums = !rest.is_everywhere(0);
    if (needs_row_sums && !(contracting_.a_depth_axis && a_.codes.moves(*contracting_.a_depth_axis)))
      return std::nullopt;

    const Strided b = differences(b_.codes, move, DType::Int8);
    const Term a_zero = term(a_.zero_points).cast(DType::Int32);
    std::optional<Term> row_sums;
    if (needs_row_sums)
      row_sums = (term(a_.codes).cast(DType::Int32) - a_zero)
                     .reduce(ScalarOp::Add, DType::Int32, {*contracting_.a_depth_axis});
    Term sums = term(contracting_.multiply(a_.codes, a_.zero_points, b));
    if (!a_zero.is_everywhere(0))
      sums = sums - a_zero * by_column(term(b).reduce(ScalarOp::Add, DType::Int32, contracting_.b_depth_axes));
    return row_sums ? sums - *row_sums * by_column(rest) : sums;
  }

  StageBuilder& builder_;
  const Coded& a_;
  const Coded& b_;
  Contracting contracting_;
};

}  // namespace

std::optional<Strided> lower_coded_matmul(StageBuilder& builder, const Coded& a, const Coded& b) {
  const int depth = static_cast<int>(a.codes.rank()) - 1;
  if (!is_tiled(builder, a.codes, b.codes) || !a.is_uniform_along(depth)) return std::nullopt;
  const auto multiply = [&](const Strided& rows, const Strided& /*padding*/, const Strided& columns) {
    return lower_code_matmul(builder, rows, columns);
  };
  return CodedContraction(builder, a, b, {a.codes.shape.back(), {depth - 1}, depth, multiply, std::identity()}).lower();
}

std::optional<Strided> lower_coded_conv(StageBuilder& builder, const prim::Conv& conv, const Coded& x,
                                        const Coded& weights, const Dims& shape) {
  std::vector<int> axes = row_major(shape.size());
  if (!is_tiled(conv, weights.codes) || !std::ranges::all_of(axes, [&](int axis) { return x.is_uniform_along(axis); }))
    return std::nullopt;
  axes.erase(axes.begin());
  const auto multiply = [&](const Strided& image, const Strided& padding, const Strided& filters) {
    return lower_code_conv(builder, conv, image, padding, filters, shape);
  };
  const auto along_channels = [](const Strided& by_filter) { return with_axes_swapped(by_filter, 0, 1); };
  return CodedContraction(builder, x, weights,
                          {count_of(weights.codes.access(axes).layout), axes, std::nullopt, multiply, along_channels})
      .lower();
}

}  // namespace fusewright::native
