#include <algorithm>
#include <array>
#include <cstddef>
#include <limits>

#include "engines/native/codegen/ir.h"
#include "engines/native/kernels/paired_products.h"

namespace fusewright::native {
namespace {

using ir::Address;
using ir::Value;
using Values = std::vector<Value>;

constexpr int64_t kFloat = sizeof(float);
constexpr float kInfinity = std::numeric_limits<float>::infinity();

/// Scales one block of each of several evenly spaced rows.
struct ScaleCall {
  const std::byte* source;
  int64_t source_pitch;
  const std::byte* factors;
  std::byte* scaled;
  int64_t scaled_pitch;
  int64_t terms;  // Bytes from the scaled block to its correction and scale.
  int64_t rows;
};

/// The sum over all lanes of the products x[i] * x[i + distance], for i = 0, step, ... below `end`.
Value sum_products(const Values& x, size_t distance, size_t step, size_t end) {
  std::array<Value, 4> partial;
  for (size_t index = 0; index < end; index += step) {
    Value& sum = partial[index / step % (end > 8 * step ? partial.size() : 2)];
    sum = sum ? ir::multiply_add(x[index], x[index + distance], sum) : x[index] * x[index + distance];
  }
  const auto add = [](Value a, Value b) { return a && b ? a + b : a; };
  Value total = add(add(partial[0], partial[1]), add(partial[2], partial[3]));
  if (!total) return 0.0F;
  for (int half = total.lanes() / 2; half > 0; half /= 2) {
    total = ir::take_lanes(total, 0, half) + ir::take_lanes(total, half, half);
  }
  return total;
}

class ScaleGenerator {
 public:
  explicit ScaleGenerator(int64_t length) : length_(length) {}

  void generate() {
    const Address source = ir::address_argument(offsetof(ScaleCall, source));
    const Address scaled = ir::address_argument(offsetof(ScaleCall, scaled));
    const Value source_pitch = ir::argument(offsetof(ScaleCall, source_pitch));
    const Value scaled_pitch = ir::argument(offsetof(ScaleCall, scaled_pitch));
    ir::for_loop(0, ir::argument(offsetof(ScaleCall, rows)), 1, [&](Value row) {
      source_ = source + row * source_pitch;
      scaled_ = scaled + row * scaled_pitch;
      const Values x = load_row({});
      const Value squares = sum_products(x, 0, 1, x.size());
      const Value too_large = squares > 0x1p100F;
      ir::choose(
          too_large | (squares < 0x1p-100F), [&] { scale_extreme_row(ir::select(too_large, 0x1p-90F, 0x1p90F)); },
          [&] { store_row(x, squares, 1.0F); });
    });
  }

 private:
  Values load_row(Value prescale) const {
    Values x;
    for (int64_t k = 0; k < length_; k += lanes_) {
      const Value mask = k + lanes_ > length_ ? ir::lane_numbers(DType::Int32, lanes_) < length_ - k : Value();
      const Value a = ir::load(source_ + k * kFloat, DType::Float32, lanes_, mask);
      x.push_back((prescale ? a * prescale : a) * ir::load(factors_ + k * kFloat, DType::Float32, lanes_));
    }
    return x;
  }

  /// For a row whose squares overflow or vanish. One with an infinity keeps only that, since nothing else can show
  /// in its results; one of zeros gets the scale zero, which wipes out the weights' own rounding.
  void scale_extreme_row(Value prescale) const {
    Values x = load_row(prescale);
    const Value squares = sum_products(x, 0, 1, x.size());
    ir::choose(
        ir::equal(squares, kInfinity),
        [&] {
          Values infinities;
          for (const Value a : x) infinities.push_back(ir::select(ir::intrinsic("fabs", {{a}}) < kInfinity, 0.0F, a));
          Values pairs = infinities;
          // Two infinities in one pair lose their weights' signs, and give NaN.
          for (size_t index = 0; index < paired_vectors(); index += 3) {
            const Value alone = ir::equal(infinities[index], 0.0F) | ir::equal(infinities[index + 1], 0.0F);
            pairs[index] = ir::select(alone, infinities[index], std::numeric_limits<float>::quiet_NaN());
          }
          store(pairs, 0.0F, 1.0F);
        },
        [&] {
          // Understating the very largest rows keeps their scale finite.
          const Value bounded = ir::min(squares, 0x1p74F * static_cast<float>(length_));
          store_row(x, bounded, ir::select(ir::equal(squares, 0.0F), 0.0F, 1.0F / prescale));
        });
  }

  size_t paired_vectors() const { return length_ / kPairedChunk * 3; }

  void store_row(Values x, Value squares, Value outer_scale) const {
    // Halving the exponent of the mean square gives a power of two within a factor of 1.5 of its root.
    constexpr int kOne = 127 << 23;
    const Value mean = ir::reinterpret(squares * (1 / static_cast<float>(length_)), DType::Int32);
    const Value size = ((((mean >> 23) & 0xFF) + 128) >> 1) << 23;
    const Value to_unit = ir::reinterpret(2 * kOne - size, DType::Float32);
    for (Value& a : x) a = a * to_unit;
    store(x, -sum_products(x, 1, 3, paired_vectors()), ir::reinterpret(size, DType::Float32) * outer_scale);
  }

  void store(const Values& x, Value correction, Value scale) const {
    for (int64_t index = 0; index < std::ssize(x); ++index) ir::store(scaled_ + index * lanes_ * kFloat, x[index]);
    ir::store(scaled_ + terms_, correction);
    ir::store(scaled_ + terms_ + kFloat, scale);
  }

  int64_t length_;
  int lanes_ = ir::target().lanes;
  Address factors_ = ir::address_argument(offsetof(ScaleCall, factors));
  Value terms_ = ir::argument(offsetof(ScaleCall, terms));
  Address source_;
  Address scaled_;
};

class RowScalingKernel final : public runtime::Kernel {
 public:
  RowScalingKernel(RowScaling scaling, std::span<const runtime::Buffer> buffers, CodeLibrary& code)
      : spec_(std::move(scaling)) {
    rows = count_of(spec_.rows.layout);
    Layout within = spec_.depth;
    within.push_back(spec_.groups);
    reads = {use_of(spec_.rows, within, buffers)};
    reads.push_back({spec_.weights, false, spec_.format.matrices * spec_.format.depth});
    writes = {{spec_.scaled, true}};
    for (const PairedFormat::Block& block : spec_.format.blocks) {
      const int64_t length = block.depth.size();
      routines_.push_back(
          code.request(fmt::format("scale rows {}", length), [=] { ScaleGenerator(length).generate(); }));
    }
  }
  std::unique_ptr<runtime::BoundKernel> bind(const SizeValues& sizes) const override {
    return std::make_unique<Bound>(*this, sizes);
  }
  std::string describe(const SizeValues& /*sizes*/) const override { return "scale rows"; }

 private:
  class Bound final : public runtime::BoundKernel {
   public:
    Bound(const RowScalingKernel& kernel, const SizeValues& sizes)
        : kernel_(kernel), rows_(kernel.spec_.rows.layout, sizes), group_stride_(sizes(kernel.spec_.groups.stride)) {
      const BoundLayout depth(kernel.spec_.depth, sizes);
      for (const PairedFormat::Block& block : kernel.spec_.format.blocks) {
        starts_.push_back(sizes(kernel.spec_.rows.offset) + depth.offset(block.depth.begin));
      }
      rows = rows_.count();
      columns = kernel.spec_.format.matrices;
      prefers_column_cuts = true;
      cycles = static_cast<double>(rows * columns * depth.count()) / 2;
    }

    void run(const runtime::Frame& frame, Range band, Range groups) const override {
      constexpr int64_t kRowsPerCall = 16;
      const RowScaling& spec = kernel_.spec_;
      const PairedFormat& format = spec.format;
      const auto [line_length, stride] = rows_.innermost();
      ScaleCall call{.source_pitch = stride * kFloat, .scaled_pitch = format.matrices * format.row_elements * kFloat};
      for (int64_t row = band.begin; row < band.end; row += call.rows) {
        call.rows = std::min({kRowsPerCall, band.end - row, line_length - row % line_length});
        const std::byte* const source = frame.buffers[spec.rows.buffer] + rows_.offset(row) * kFloat;
        for (int64_t group = groups.begin; group < groups.end; ++group) {
          for (int64_t block = 0; block < std::ssize(starts_); ++block) {
            const int64_t offset = format.blocks[block].row_offset;
            call.source = source + (group * group_stride_ + starts_[block]) * kFloat;
            call.factors = frame.buffers[spec.weights] + (format.depth_factors(group) + offset) * kFloat;
            call.scaled =
                frame.buffers[spec.scaled] + row * call.scaled_pitch + (group * format.row_elements + offset) * kFloat;
            call.terms = (format.row_terms + 2 * block - offset) * kFloat;
            kernel_.routines_[block](call);
          }
        }
      }
    }

   private:
    const RowScalingKernel& kernel_;
    BoundLayout rows_;
    int64_t group_stride_;
    std::vector<int64_t> starts_;  // By block.
  };

  RowScaling spec_;
  std::vector<Routine> routines_;  // By block.
};

}  // namespace

std::unique_ptr<runtime::Kernel> make_row_scaling_kernel(RowScaling scaling, std::span<const runtime::Buffer> buffers,
                                                         CodeLibrary& code) {
  return std::make_unique<RowScalingKernel>(std::move(scaling), buffers, code);
}

}  // namespace fusewright::native
