#include <algorithm>

#include "engines/native/codegen/maths_formats.h"
#include "engines/native/gpu/kernels/fragments.h"
#include "engines/native/gpu/kernels/nest_point.h"

namespace fusewright::native::gpu {
namespace {

/// A window with more taps is a loop over its lines.
constexpr int64_t kMostUnrolledTaps = 64;

class DepthwiseKernel final : public Kernel {
 public:
  DepthwiseKernel(Contraction contraction, LoopNest epilogue, std::span<const runtime::Buffer> buffers)
      : contraction_(std::move(contraction)),
        epilogue_(std::move(epilogue)),
        pixels_(contraction_.rows),
        channels_(contraction_.batches.hint()),
        taps_(contraction_.depth.hint()) {
    contraction_.record_uses(epilogue_.nest(), buffers, *this);
    typical_work = static_cast<double>(pixels_.hint() * channels_ * taps_);
  }

  Schedule schedule(const SizeValues& sizes, const Machine& /*machine*/) const override {
    const auto has_vectors = [&](const Operand& operand) {
      return is_adjacent(operand, operand.batches.layout, operand.lines, operand.depth, kQuad, sizes);
    };
    const NestForm form(epilogue_.nest(), sizes, channels_,
                        has_vectors(contraction_.a) && has_vectors(contraction_.b) ? kQuad : 1);
    const int64_t vectors = vector_count(form)(sizes);
    return {.key = form.key(),
            .emit = [this, form](Emitter& emitter) { generate(emitter, form); },
            .blocks = ceil_div(vectors, kBlockThreads),
            .resident_blocks = 2,
            .greatest_index = vectors};
  }

  double operations(const SizeValues& sizes) const override { return contraction_.operations(sizes); }
  std::string describe(const SizeValues& sizes) const override {
    return contraction_.describe(sizes, epilogue_.nest());
  }

 private:
  Number vector_count(const NestForm& form) const { return times(pixels_, channels_ / form.lanes); }

  void generate(Emitter& emitter, const NestForm& form) const {
    const Value index = emitter.block() * kBlockThreads + emitter.thread();
    const Value count = emitter.size(vector_count(form));
    const auto [pixel, vector] = emitter.divide(ir::min(index, count - 1), channels_ / form.lanes);
    const Value channel = vector * form.lanes;
    const Line window =
        find_line(emitter, contraction_.a, emitter.offset(contraction_.a.batches.layout, channel), pixel);
    const Line filter{emitter.offset(contraction_.b.batches.layout, channel)};
    const auto load = [&](const Operand& operand, const Line& line, Value tap) {
      return ir::from_bits(load_bits(emitter, find_piece(emitter, operand, line, find_depth(emitter, operand, tap)),
                                     operand.type, form.lanes),
                           operand.type);
    };
    emitter.wait_for_inputs();
    NestPoint point = epilogue_.at(emitter, form, pixel, channel);
    point.load_ahead();

    int64_t together = std::min(taps_, kMostUnrolledTaps);
    while (taps_ % together != 0) --together;
    const ir::Variable total(ir::spread(0.0F, form.lanes));
    ir::for_loop(emitter.size(0), emitter.size(taps_), emitter.size(together), [&](Value first) {
      Value sum = ir::spread(0.0F, form.lanes);
      for (int64_t tap = 0; tap < together; ++tap) {
        sum =
            ir::multiply_add(load(contraction_.a, window, first + tap), load(contraction_.b, filter, first + tap), sum);
      }
      total.set(together == taps_ ? sum : total.get() + sum);
    });
    epilogue_.prepare(point, total.get());
    epilogue_.store(point, index < count);
  }

  Contraction contraction_;
  Epilogue epilogue_;
  Dim pixels_;
  int64_t channels_;
  int64_t taps_;
};

}  // namespace

std::unique_ptr<Kernel> make_depthwise_kernel(Contraction contraction, LoopNest epilogue,
                                              std::span<const runtime::Buffer> buffers) {
  return std::make_unique<DepthwiseKernel>(std::move(contraction), std::move(epilogue), buffers);
}

}  // namespace fusewright::native::gpu
