#include "engines/native/kernels/depthwise.h"

#include <algorithm>
#include <cstddef>
#include <map>

#include "engines/native/codegen/lanes.h"
#include "engines/native/kernels/channel_loop.h"
#include "engines/native/kernels/epilogue.h"

namespace fusewright::native {
namespace {

using ir::Address;
using ir::Value;

/// Neighbouring results that are summed together, so that each input is loaded once for all the taps that meet it.
constexpr int64_t kTilePixels = 8;

/// Computes one tile of pixels for all channels.
struct TileCall {
  const std::byte* input;  // Under the first pixel's first tap that is inside the image vertically.
  int64_t line_pitch;      // Bytes from one line of taps to the next.
  int64_t lines;
  int64_t first_column;  // Of the input columns that the tile spans, those that exist and are needed.
  int64_t column_count;
  const std::byte* weights;  // From that same line of taps on.
  int64_t pixels;
  std::byte* results;
  int64_t result_pitch;
  FinishArguments finish;
};

void generate_tile(int64_t channels, int64_t pixel_stride, int64_t height, int group, Depthwise::Taps taps) {
  const int lanes = ir::target().lanes;
  const Address input = ir::address_argument(offsetof(TileCall, input));
  const Address weights = ir::address_argument(offsetof(TileCall, weights));
  const Address results = ir::address_argument(offsetof(TileCall, results));
  const Value result_pitch = ir::argument(offsetof(TileCall, result_pitch));
  const Value pixels = ir::argument(offsetof(TileCall, pixels));
  const Value line_pitch = ir::argument(offsetof(TileCall, line_pitch));
  const Value lines = ir::argument(offsetof(TileCall, lines));
  const Value first_column = ir::argument(offsetof(TileCall, first_column));
  const Value column_count = ir::convert(ir::argument(offsetof(TileCall, column_count)), DType::UInt64);

  std::map<int64_t, std::vector<std::pair<int64_t, int64_t>>> readers;  // By column: each pixel and tap that meets it.
  for (int64_t pixel = 0; pixel < kTilePixels; ++pixel) {
    for (int64_t tap = 0; tap < taps.count; ++tap)
      readers[pixel * taps.stride + tap * taps.dilation].emplace_back(pixel, tap);
  }
  const int64_t span = readers.rbegin()->first + 1;
  const auto sum_channels = [&](Value channel, Value mask, bool checked) {
    std::vector<TileSum> sums;
    sums.reserve(kTilePixels);
    for (int64_t pixel = 0; pixel < kTilePixels; ++pixel) {
      // A pixel beyond the last reads the last one's addends.
      sums.push_back(
          {ir::Variable(ir::spread(0.0F, lanes)), checked ? ir::min(pixel, pixels - 1) : pixel, channel * kWord});
    }
    // Each lane takes this member of its own group.
    const auto add_line = [&](Value line, int member) {
      std::vector<Value> factors(taps.count);
      const Address row = weights + ((channel * height + line * lanes) * group + member * lanes) * (taps.count * kWord);
      for (int64_t tap = 0; tap < taps.count; ++tap)
        factors[tap] = ir::load(row + tap * lanes * kWord, DType::Float32, lanes);
      const Address start = input + (line * line_pitch + channel * kWord);
      for (const auto& [column, meetings] : readers) {
        const Value exists = ir::convert(column - first_column, DType::UInt64) < column_count;
        ir::when(checked ? exists : ir::constant(DType::Bool, 1), [&] {
          const Value loaded = ir::load(start + column * pixel_stride * kWord, DType::Float32, lanes, mask);
          const Value x = ir::pick_lanes({&loaded, 1}, lanes, [&](int lane) { return lane / group * group + member; });
          for (const auto& [pixel, tap] : meetings) {
            sums[pixel].value.set(ir::multiply_add(x, factors[tap], sums[pixel].value.get()));
          }
        });
      }
    };
    ir::for_loop(0, lines, 1, [&](Value line) {
      for (int member = 0; member < group; ++member) add_line(line, member);
    });
    finish_and_store(ir::arguments() + int64_t{offsetof(TileCall, finish)}, sums, results, result_pitch, mask);
  };
  ir::when(ir::equal(column_count, span), [&] {
    for_each_channel_vector(channels, [&](Value channel, Value mask) { sum_channels(channel, mask, false); });
    ir::leave(0);
  });
  for_each_channel_vector(channels, [&](Value channel, Value mask) { sum_channels(channel, mask, true); });
}

class DepthwiseKernel final : public runtime::Kernel {
 public:
  DepthwiseKernel(const Depthwise& depthwise, const LoopNest& nest, std::span<const runtime::Buffer> buffers,
                  CodeLibrary& code)
      : spec(depthwise), lanes(code.target().lanes), epilogue(nest, false, code) {
    rows = spec.image.result_pixels();
    reads = {{spec.image.buffer}, {spec.weights}};
    record_uses(nest, buffers, *this);
    if (spec.image.fills(buffers[spec.image.buffer])) window = spec.image.buffer;
    const int64_t channels = spec.image.channels;
    const int64_t pixel_stride = spec.image.horizontal.stride.hint();
    const int64_t height = spec.vertical.count;
    const Depthwise::Taps taps = spec.horizontal;
    const auto group = static_cast<int>(spec.group);
    tile = code.request(fmt::format("depthwise {} {} {}x{}x{} {} {}", channels, pixel_stride, height, group, taps.count,
                                    taps.stride, taps.dilation),
                        [=] { generate_tile(channels, pixel_stride, height, group, taps); });
  }

  std::unique_ptr<runtime::BoundKernel> bind(const SizeValues& sizes) const override;

  std::string describe(const SizeValues& sizes) const override {
    return fmt::format("{} {}x{} {}x{}{}", spec.group > 1 ? fmt::format("groups of {}", spec.group) : "depthwise",
                       spec.vertical.count, spec.horizontal.count, sizes(rows), spec.image.channels,
                       epilogue.summary());
  }

  const Depthwise spec;
  const int lanes;
  const Epilogue epilogue;
  Routine tile;
};

class BoundDepthwise final : public runtime::BoundKernel {
 public:
  BoundDepthwise(const DepthwiseKernel& kernel, const SizeValues& sizes)
      : kernel_(kernel),
        image_(bind_sizes(kernel.spec.image, sizes)),
        epilogue_(kernel.epilogue.bind(sizes)),
        pitch_(round_up(image_.channels, kernel.lanes) * kWord),
        pixels_per_epilogue_(round_up(ceil_div(kSumsPerEpilogueCall, image_.channels), kTilePixels)),
        sum_bytes_(round_up(pixels_per_epilogue_ * pitch_, kCacheLine)) {
    rows = image_.result_pixels();
    window_row_bytes = image_.channels * kWord;
    scratch_bytes = sum_bytes_ + epilogue_.general.scratch_bytes();
    const auto points = static_cast<double>(rows * image_.channels);
    operations = 2 * points * static_cast<double>(kernel.spec.depth());
    cycles = operations / kernel.lanes + points * kernel.epilogue.cycles_per_point();
  }

  void run(const runtime::Frame& frame, Range pixels, Range /*columns*/) const override {
    const int64_t width = image_.horizontal.positions;
    for (int64_t line = pixels.begin / width; line * width < pixels.end; ++line) {
      run_line(frame, line,
               {std::max<int64_t>(pixels.begin - line * width, 0), std::min(pixels.end - line * width, width)});
    }
  }

  /// Whole lines of the input's pixels.
  Range window_rows(Range pixels) const override {
    const Depthwise::Taps& taps = kernel_.spec.vertical;
    const auto input_line = [&](int64_t pixel, int64_t below) {
      const auto [image, line] = std::div(pixel / image_.horizontal.positions, image_.vertical.positions);
      const int64_t y = line * taps.stride - image_.vertical.padding + below;
      return image * image_.vertical.extent + std::clamp<int64_t>(y, 0, image_.vertical.extent);
    };
    return {input_line(pixels.begin, 0) * image_.horizontal.extent,
            input_line(pixels.end - 1, (taps.count - 1) * taps.dilation + 1) * image_.horizontal.extent};
  }

 private:
  void run_line(const runtime::Frame& frame, int64_t line, Range positions) const {
    const Depthwise& spec = kernel_.spec;
    const auto& [height, line_stride, top, lines] = image_.vertical;
    const auto& [width, pixel_stride, left, line_pixels] = image_.horizontal;
    const int64_t y = line % lines * spec.vertical.stride - top;
    const int64_t first_tap = ceil_div(std::max<int64_t>(-y, 0), spec.vertical.dilation);
    const int64_t end_tap =
        std::min(spec.vertical.count, ceil_div(std::max<int64_t>(height - y, 0), spec.vertical.dilation));
    const int64_t start =
        image_.offset + line / lines * image_.image_stride + (y + first_tap * spec.vertical.dilation) * line_stride;
    TileCall call{
        .line_pitch = spec.vertical.dilation * line_stride * kWord,
        .lines = end_tap - first_tap,
        .weights = frame.buffers[spec.weights] + first_tap * spec.group * spec.horizontal.count * kernel_.lanes * kWord,
        .result_pitch = epilogue_.simple ? epilogue_.simple->result_pitch() : pitch_};
    int64_t unfinished = 0;
    for (int64_t position = positions.begin; position < positions.end; position += kTilePixels) {
      const int64_t count = std::min(kTilePixels, positions.end - position);
      const int64_t x = position * spec.horizontal.stride - left;
      const int64_t span =
          (count - 1) * spec.horizontal.stride + (spec.horizontal.count - 1) * spec.horizontal.dilation + 1;
      call.input = frame.buffers[image_.buffer] + (start + x * pixel_stride) * kWord;
      call.first_column = std::max<int64_t>(-x, 0);
      call.column_count = std::max<int64_t>(std::min(span, width - x) - call.first_column, 0);
      call.pixels = count;
      call.results = frame.scratch + unfinished * pitch_;
      const int64_t pixel = line * line_pixels + position;
      if (epilogue_.simple) {
        call.results = epilogue_.simple->result(frame, pixel, 0);
        epilogue_.simple->describe_tile(frame, pixel, 0, call.finish);
      }
      kernel_.tile(call);
      frame.lookahead.advance(2 * count * image_.channels * spec.depth());
      if (epilogue_.simple) continue;
      unfinished += count;
      if (unfinished < pixels_per_epilogue_ && position + count < positions.end) continue;
      epilogue_.general.run(frame.beyond(sum_bytes_), {pixel + count - unfinished, pixel + count}, {0, image_.channels},
                            {reinterpret_cast<const float*>(frame.scratch), pitch_});
      unfinished = 0;
    }
  }

  const DepthwiseKernel& kernel_;
  ImageWindows<int64_t> image_;
  BoundEpilogue epilogue_;
  int64_t pitch_;
  int64_t pixels_per_epilogue_;
  int64_t sum_bytes_;
};

std::unique_ptr<runtime::BoundKernel> DepthwiseKernel::bind(const SizeValues& sizes) const {
  return std::make_unique<BoundDepthwise>(*this, sizes);
}

}  // namespace

std::unique_ptr<runtime::Kernel> make_depthwise_kernel(Depthwise depthwise, const LoopNest& epilogue,
                                                       std::span<const runtime::Buffer> buffers, CodeLibrary& code) {
  return std::make_unique<DepthwiseKernel>(depthwise, epilogue, buffers, code);
}

}  // namespace fusewright::native
