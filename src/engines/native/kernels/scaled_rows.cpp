#include <algorithm>

#include "engines/native/kernels/row_encoding.h"

namespace fusewright::native {
namespace {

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
    for (const ScaledFormat::Block& block : spec_.format.blocks) {
      routines_.push_back(request_row_encoding(code, spec_.format, block));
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
      for (const ScaledFormat::Block& block : kernel.spec_.format.blocks) {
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
      const ScaledFormat& format = spec.format;
      const auto [line_length, stride] = rows_.innermost();
      RowEncodingCall call{.source_pitch = stride * kWord, .scaled_pitch = format.matrices * format.row_words * kWord};
      for (int64_t row = band.begin; row < band.end; row += call.rows) {
        call.rows = std::min({kRowsPerCall, band.end - row, line_length - row % line_length});
        const std::byte* const source = frame.buffers[spec.rows.buffer] + rows_.offset(row) * kWord;
        for (int64_t group = groups.begin; group < groups.end; ++group) {
          for (int64_t block = 0; block < std::ssize(starts_); ++block) {
            const int64_t offset = format.blocks[block].row_offset;
            call.source = source + (group * group_stride_ + starts_[block]) * kWord;
            const std::byte* const terms = frame.buffers[spec.weights] + format.blocks[block].factor_offset * kWord;
            call.factors = terms + format.depth_factors(group) * kWord;
            call.shifts = terms + format.depth_shifts(group) * kWord;
            call.scaled =
                frame.buffers[spec.scaled] + row * call.scaled_pitch + (group * format.row_words + offset) * kWord;
            call.terms = (format.row_terms + 2 * block - offset) * kWord;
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
