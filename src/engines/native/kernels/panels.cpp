#include "engines/native/kernels/panels.h"

#include <algorithm>
#include <cstring>

#include "engines/native/kernels/transpose.h"

namespace fusewright::native {
namespace {

class BoundPacking final : public runtime::BoundKernel {
 public:
  BoundPacking(Packer packer, BufferId from, BufferId to) : packer_(std::move(packer)), from_(from), to_(to) {
    rows = packer_.matrices();
    columns = packer_.panels();
    cycles = static_cast<double>(packer_.offset(rows, 0)) / 2;
  }

  void run(const runtime::Frame& frame, Range matrices, Range panels) const override {
    auto* const packed = reinterpret_cast<float*>(frame.buffers[to_]);
    for (int64_t matrix = matrices.begin; matrix < matrices.end; ++matrix) {
      for (int64_t panel = panels.begin; panel < panels.end; ++panel) {
        packer_.pack(frame.buffers[from_], matrix, panel, packed + packer_.offset(matrix, panel));
      }
    }
  }

 private:
  Packer packer_;
  BufferId from_;
  BufferId to_;
};

class PackingKernel final : public runtime::Kernel {
 public:
  PackingKernel(Packing packing, BufferId packed) : packing_(std::move(packing)) {
    reads = {{packing_.matrices.buffer}};
    writes = {{packed}};
  }
  std::unique_ptr<runtime::BoundKernel> bind(const SizeValues& sizes) const override {
    return std::make_unique<BoundPacking>(Packer(packing_, sizes), reads[0].buffer, writes[0].buffer);
  }
  std::string describe(const SizeValues& sizes) const override {
    const Packer packer(packing_, sizes);
    return fmt::format("pack {}x{}x{}", packer.matrices(), packer.depth(), sizes(packing_.columns.extent));
  }

 private:
  Packing packing_;
};

}  // namespace

PanelShape PanelShape::for_columns(const Target& target, Dim columns, int most) {
  if (!columns.is_static()) return {target.lanes, most};
  const int64_t vectors = ceil_div(columns.hint(), int64_t{target.lanes});
  if (vectors <= most) return {target.lanes, static_cast<int>(vectors)};
  const bool narrower_fits = most > 2 && vectors % most != 0 && (vectors % (most - 1) == 0 || vectors == most + 1);
  return {target.lanes, narrower_fits ? most - 1 : most};
}

Packer::Packer(const Packing& packing, const SizeValues& sizes)
    : matrices_(packing.matrices.layout, sizes),
      depth_(packing.depth, sizes),
      offset_(sizes(packing.matrices.offset)),
      columns_(sizes(packing.columns.extent)),
      column_stride_(sizes(packing.columns.stride)),
      shape_(packing.panels),
      element_bytes_(packing.element_bytes),
      run_(sizes(packing.run)),
      depth_words_(sizes(packing.depth_words())) {}

template <class Code>
void Packer::pack_codes(const std::byte* start, int64_t count, int64_t pitch, float* packed) const {
  constexpr int64_t kPerWord = kWord / sizeof(Code);
  const auto* const codes = reinterpret_cast<const Code*>(start);
  auto* words = reinterpret_cast<uint32_t*>(packed);
  const auto [length, stride] = depth_.innermost();
  if (stride == 1 && length == depth_.count() && run_ % kPerWord == 0 && column_stride_ % kPerWord == 0) {
    transpose_words(start, column_stride_ / kPerWord, reinterpret_cast<std::byte*>(words), pitch, count, depth());
    return;
  }
  for (int64_t run = 0; run < depth_.count(); run += run_) {
    for (int64_t k = 0; k < run_; k += kPerWord, words += pitch) {
      std::fill_n(words, count, 0);
      for (int64_t part = 0; part < std::min(kPerWord, run_ - k); ++part) {
        const Code* const line = codes + depth_.offset(run + k + part);
        const int64_t step = column_stride_;
        for (int64_t column = 0; column < count; ++column)
          words[column] |= uint32_t{line[column * step]} << (8 * sizeof(Code) * part);
      }
    }
  }
}

void Packer::pack(const std::byte* buffer, int64_t matrix, int64_t panel, float* packed) const {
  const int64_t pitch = width(panel);
  const Range columns{panel * shape_.width(), std::min((panel + 1) * shape_.width(), columns_)};
  if (element_bytes_ == kWord) {
    pack(buffer, {matrix, columns, {0, depth()}}, packed);
    return;
  }
  const std::byte* const start = element(buffer, matrix, columns.begin);
  if (columns.size() < pitch) std::fill_n(packed, depth() * pitch, 0.0F);
  element_bytes_ == 1 ? pack_codes<uint8_t>(start, columns.size(), pitch, packed)
                      : pack_codes<uint16_t>(start, columns.size(), pitch, packed);
}

void Packer::pack(const std::byte* buffer, const Block& block, float* packed) const {
  const auto [matrix, columns, depth] = block;
  const int64_t length = depth_.innermost().extent;
  for (int64_t first = columns.begin; first < columns.end; first += shape_.width()) {
    const int64_t pitch = width(first / shape_.width());
    const int64_t count = std::min(pitch, columns.end - first);
    const std::byte* const start = element(buffer, matrix, first);
    if (count < pitch) std::fill_n(packed, depth.size() * pitch, 0.0F);
    for (int64_t k = depth.begin, end = 0; k < depth.end; k = end) {
      end = std::min(depth.end, k - k % length + length);
      pack_lines(start + depth_.offset(k) * kWord, count, end - k, packed + (k - depth.begin) * pitch, pitch);
    }
    packed += depth.size() * pitch;
  }
}

/// Each of the `lines` is `count` columns at one depth, within the depth's innermost run.
void Packer::pack_lines(const std::byte* from, int64_t count, int64_t lines, float* to, int64_t pitch) const {
  const int64_t stride = depth_.innermost().stride;
  if (column_stride_ == 1) {
    copy_lines(from, stride * kWord, reinterpret_cast<std::byte*>(to), pitch * kWord, lines, count * kWord);
  } else if (stride == 1) {
    transpose_words(from, column_stride_, reinterpret_cast<std::byte*>(to), pitch, count, lines);
  } else {
    const int64_t step = column_stride_;
    for (int64_t k = 0; k < lines; ++k) {
#pragma GCC unroll 4
      for (int64_t column = 0; column < count; ++column)
        std::memcpy(to + k * pitch + column, from + (column * step + k * stride) * kWord, kWord);
    }
  }
}

std::unique_ptr<runtime::Kernel> make_packing_kernel(Packing packing, BufferId packed) {
  return std::make_unique<PackingKernel>(std::move(packing), packed);
}

}  // namespace fusewright::native
