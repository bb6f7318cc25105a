#include "engines/native/kernels/winograd.h"

#include <algorithm>
#include <array>

#include "engines/native/kernels/epilogue.h"
#include "engines/native/kernels/transpose.h"
#include "engines/native/kernels/winograd_matrices.h"
#include "engines/native/kernels/winograd_transforms.h"

namespace fusewright::native {
namespace {

constexpr size_t kMaxPositions = 36;

/// The tiles of a batch of images, with their sizes settled.
class BoundTiles : public runtime::BoundKernel {
 protected:
  BoundTiles(const Winograd& spec, const SizeValues& sizes, int64_t channels)
      : image_(bind_sizes(spec.image, sizes)),
        m_(spec.m),
        channels_(channels),
        pitch_(spec.tile_pitch(channels) * kWord),
        across_(ceil_div(image_.horizontal.positions, m_)),
        down_(ceil_div(image_.vertical.positions, m_)) {
    rows = image_.images * down_ * across_;
    cycles = static_cast<double>(rows * pitch_) / 8;
  }

  /// The first result of a tile.
  struct Corner {
    int64_t image;
    int64_t y;
    int64_t x;
  };
  Corner corner(int64_t tile) const {
    return {tile / across_ / down_, tile / across_ % down_ * m_, tile % across_ * m_};
  }

  using Pixels = std::array<const std::byte*, kMaxPositions>;
  /// Those of a square from the tile's corner, less the padding. `zeros` stands for each one outside the image.
  void find_pixels(const runtime::Frame& frame, int64_t tile, int64_t side, const std::vector<float>& zeros,
                   Pixels& pixels) const {
    const auto& [height, line_stride, top, lines] = image_.vertical;
    const auto& [width, pixel_stride, left, line_pixels] = image_.horizontal;
    const Corner at = corner(tile);
    const std::byte* const image =
        frame.buffers[image_.buffer] + (image_.offset + at.image * image_.image_stride) * kWord;
    size_t position = 0;
    for (int64_t y = at.y - top; y < at.y - top + side; ++y) {
      for (int64_t x = at.x - left; x < at.x - left + side; ++x) {
        const bool inside = y >= 0 && y < height && x >= 0 && x < width;
        pixels[position++] = inside ? image + (y * line_stride + x * pixel_stride) * kWord
                                    : reinterpret_cast<const std::byte*>(zeros.data());
      }
    }
  }

  ImageWindows<int64_t> image_;
  int64_t m_;
  int64_t channels_;
  int64_t pitch_;

 private:
  int64_t across_;
  int64_t down_;
};

class InputKernel final : public runtime::Kernel {
 public:
  InputKernel(const Winograd& spec, BufferId transformed, CodeLibrary& code)
      : spec_(spec),
        transform_(request_input_transform(code, spec.m, spec.taps, spec.image.channels)),
        zeros_(spec.image.channels) {
    rows = spec.tiles();
    reads = {{spec.image.buffer}};
    writes = {{transformed, true}};
  }
  std::unique_ptr<runtime::BoundKernel> bind(const SizeValues& sizes) const override {
    return std::make_unique<Bound>(*this, sizes);
  }
  std::string describe(const SizeValues& /*sizes*/) const override { return fmt::format("to F({},3)", spec_.m); }

 private:
  class Bound final : public BoundTiles {
   public:
    Bound(const InputKernel& kernel, const SizeValues& sizes)
        : BoundTiles(kernel.spec_, sizes, kernel.spec_.image.channels), kernel_(kernel) {}

    void run(const runtime::Frame& frame, Range tiles, Range /*columns*/) const override {
      Pixels pixels{};
      for (int64_t tile = tiles.begin; tile < tiles.end; ++tile) {
        find_pixels(frame, tile, kernel_.spec_.side(), kernel_.zeros_, pixels);
        kernel_.transform_(InputTransformCall{pixels.data(), frame.buffers[kernel_.writes[0].buffer] + tile * pitch_});
      }
    }

   private:
    const InputKernel& kernel_;
  };

  Winograd spec_;
  Routine transform_;
  std::vector<float> zeros_;
};

class FilterKernel final : public runtime::Kernel {
 public:
  FilterKernel(const Winograd& spec, PanelShape panels, BufferId packed, CodeLibrary& code)
      : spec_(spec), panels_(panels), zeros_(spec.image.channels) {
    const auto request = [&](int64_t channels) { return request_filter_transform(code, spec.taps, spec.m, channels); };
    whole_panel_ = request(std::min(spec.image.channels, panels.width()));
    last_panel_ = request((spec.image.channels - 1) % panels.width() + 1);
    reads = {{spec.image.buffer}};
    writes = {{packed}};
  }
  std::unique_ptr<runtime::BoundKernel> bind(const SizeValues& sizes) const override {
    return std::make_unique<Bound>(*this, sizes);
  }
  std::string describe(const SizeValues& sizes) const override {
    return fmt::format("{}x{} filters to F({},{})", sizes(spec_.tiles()), spec_.image.channels, spec_.taps, spec_.m);
  }

 private:
  class Bound final : public BoundTiles {
   public:
    Bound(const FilterKernel& kernel, const SizeValues& sizes)
        : BoundTiles(kernel.spec_, sizes, kernel.spec_.image.channels), kernel_(kernel) {
      scratch_bytes = kernel.spec_.positions() * pitch();
    }

    void run(const runtime::Frame& frame, Range tiles, Range /*columns*/) const override {
      const int64_t padded = round_up(channels_, kernel_.panels_.lanes);
      const int64_t width = kernel_.panels_.width();
      std::array<Pixels, kTilesTogether> pixels;  // NOLINT(*-member-init): filled as far as it is read.
      for (int64_t first = tiles.begin; first < tiles.end; first += kTilesTogether) {
        const int64_t count = std::min(kTilesTogether, tiles.end - first);
        for (int64_t tile = 0; tile < count; ++tile) find_pixels(frame, first + tile, m_, kernel_.zeros_, pixels[tile]);
        for (int64_t column = 0; column < channels_; column += width) {
          const Routine& transform = column + width < channels_ ? kernel_.whole_panel_ : kernel_.last_panel_;
          const int64_t line = std::min(width, padded - column) * kWord;
          for (int64_t tile = 0; tile < count; ++tile)
            transform(FilterTransformCall{pixels[tile].data(), column * kWord, frame.scratch + tile * line, pitch()});
          copy_lines(frame.scratch, pitch(),
                     frame.buffers[kernel_.writes[0].buffer] + column * rows * kWord + first * line,
                     padded * rows * kWord, kernel_.spec_.positions(), count * line);
        }
      }
    }

   private:
    /// The positions' matrices share cache sets, so their lines are gathered in scratch and written in stretches.
    static constexpr int64_t kTilesTogether = 8;
    int64_t pitch() const { return kTilesTogether * kernel_.panels_.width() * kWord + kCacheLine; }

    const FilterKernel& kernel_;
  };

  Winograd spec_;
  PanelShape panels_;
  Routine whole_panel_;
  Routine last_panel_;
  std::vector<float> zeros_;
};

class OutputKernel final : public runtime::Kernel {
 public:
  OutputKernel(const Winograd& spec, BufferId products, const LoopNest& epilogue,
               std::span<const runtime::Buffer> buffers, CodeLibrary& code)
      : spec_(spec),
        transform_(request_output_transform(code, spec.m, spec.taps, spec.result_channels)),
        epilogue_(epilogue, /*ragged=*/false, code) {
    rows = spec.tiles();
    record_uses(epilogue, buffers, *this);
    // The epilogue's rows are pixels, not tiles.
    for (auto* uses : {&reads, &writes}) {
      for (runtime::Use& use : *uses) use.by_rows = false;
    }
    reads.insert(reads.begin(), {products, true});
  }
  std::unique_ptr<runtime::BoundKernel> bind(const SizeValues& sizes) const override {
    return std::make_unique<Bound>(*this, sizes);
  }
  std::string describe(const SizeValues& /*sizes*/) const override {
    return fmt::format("from F({},{}){}", spec_.m, spec_.taps, epilogue_.summary());
  }

 private:
  class Bound final : public BoundTiles {
   public:
    Bound(const OutputKernel& kernel, const SizeValues& sizes)
        : BoundTiles(kernel.spec_, sizes, kernel.spec_.result_channels),
          kernel_(kernel),
          epilogue_(kernel.epilogue_.bind(sizes)),
          result_bytes_(round_up(m_ * m_ * channels_ * kWord, kCacheLine)) {
      scratch_bytes = result_bytes_ + epilogue_.general.scratch_bytes();
    }

    void run(const runtime::Frame& frame, Range tiles, Range /*columns*/) const override {
      const int64_t lines = image_.vertical.positions;
      const int64_t line_pixels = image_.horizontal.positions;
      const std::optional<BoundSimpleEpilogue>& simple = epilogue_.simple;
      OutputTransformCall call{.results = frame.scratch,
                               .pixel_pitch = simple ? simple->result_pitch() : channels_ * kWord,
                               .line_pixels = simple ? line_pixels : m_};
      for (int64_t tile = tiles.begin; tile < tiles.end; ++tile) {
        const Corner at = corner(tile);
        const int64_t first = (at.image * lines + at.y) * line_pixels + at.x;
        call.products = frame.buffers[kernel_.reads[0].buffer] + tile * pitch_;
        call.lines = std::min(m_, lines - at.y);
        call.pixels = std::min(m_, line_pixels - at.x);
        if (simple) {
          call.results = simple->result(frame, first, 0);
          simple->describe_tile(frame, first, 0, call.finish);
        }
        kernel_.transform_(call);
        for (int64_t line = 0; !simple && line < call.lines; ++line) {
          const int64_t pixel = first + line * line_pixels;
          epilogue_.general.run(
              frame.beyond(result_bytes_), {pixel, pixel + call.pixels}, {0, channels_},
              {reinterpret_cast<const float*>(frame.scratch) + line * m_ * channels_, call.pixel_pitch});
        }
      }
    }

   private:
    const OutputKernel& kernel_;
    BoundEpilogue epilogue_;
    int64_t result_bytes_;
  };

  Winograd spec_;
  Routine transform_;
  Epilogue epilogue_;
};

}  // namespace

Dim Winograd::tiles() const {
  return image.images * ceil_div(image.vertical.positions, Dim(m)) * ceil_div(image.horizontal.positions, Dim(m));
}

void pack_winograd_weights(int m, const Packer& packer, const std::byte* buffer, int64_t panel, float* packed) {
  const WinogradMatrices::Matrix matrix = WinogradMatrices(m).weights;
  const int64_t width = packer.width(panel);
  const int64_t channels = packer.depth() / 9;
  std::vector<float> taps(packer.depth() * width);
  packer.pack(buffer, 0, panel, taps.data());
  std::vector<double> half(3 * width);
  for (int64_t channel = 0; channel < channels; ++channel) {
    const float* const window = &taps[channel * 9 * width];
    float* to = packed + packer.offset(0, panel) / 9 + channel * width;
    for (const std::vector<double>& down : matrix) {
      for (int64_t index = 0; index < 3 * width; ++index) {
        half[index] =
            down[0] * window[index] + down[1] * window[3 * width + index] + down[2] * window[6 * width + index];
      }
      for (const std::vector<double>& across : matrix) {
        for (int64_t column = 0; column < width; ++column) {
          to[column] = static_cast<float>(across[0] * half[column] + across[1] * half[width + column] +
                                          across[2] * half[2 * width + column]);
        }
        to += channels * packer.padded_columns();
      }
    }
  }
}

std::unique_ptr<runtime::Kernel> make_winograd_input_kernel(const Winograd& winograd, BufferId transformed,
                                                            CodeLibrary& code) {
  return std::make_unique<InputKernel>(winograd, transformed, code);
}

std::unique_ptr<runtime::Kernel> make_winograd_filter_kernel(const Winograd& winograd, PanelShape panels,
                                                             BufferId packed, CodeLibrary& code) {
  return std::make_unique<FilterKernel>(winograd, panels, packed, code);
}

std::unique_ptr<runtime::Kernel> make_winograd_output_kernel(const Winograd& winograd, BufferId products,
                                                             const LoopNest& epilogue,
                                                             std::span<const runtime::Buffer> buffers,
                                                             CodeLibrary& code) {
  return std::make_unique<OutputKernel>(winograd, products, epilogue, buffers, code);
}

}  // namespace fusewright::native
