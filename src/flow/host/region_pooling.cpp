#include <cmath>

#include "flow/host/numeric.h"

// RoiAlign and MaxRoiPool, whose work depends on the sizes of the regions.
namespace fusewright::flow {
namespace {

struct Pooling {
  int64_t height;
  int64_t width;
  float scale;
};

struct Alignment {
  bool takes_maximum;
  bool shifts_by_half;
  int64_t samples;  ///< In a bin, along each axis; zero for about one in each pixel.
};

/// One image, and where the result for one region of it goes.
template <class Real>
struct Planes {
  const Real* image;
  int64_t channels;
  int64_t height;
  int64_t width;
  Real* result;
};

/// The two pixels that a sample lies between, along one axis.
template <class Real>
struct Sample {
  int64_t low = 0;
  int64_t high = 0;
  Real low_weight = 0;
  Real high_weight = 0;
};

/// Equally many for each of the bins between two coordinates.
template <class Real>
std::vector<Sample<Real>> samples_between(Real first, Real last, int64_t bins, int64_t size, float scale,
                                          const Alignment& alignment) {
  constexpr int64_t kMostSamples = int64_t{1} << 14;
  const Real shift = alignment.shifts_by_half ? 0.5 : 0;
  const Real start = first * scale - shift;
  const Real extent = last * scale - shift - start;
  const Real bin = (alignment.shifts_by_half ? extent : std::max<Real>(extent, 1)) / static_cast<Real>(bins);
  const Real wanted = alignment.samples > 0 ? static_cast<Real>(alignment.samples) : std::max<Real>(std::ceil(bin), 0);
  if (!(wanted * static_cast<Real>(bins) <= kMostSamples))
    fail("a region from {} to {} needs more than {} samples", first, last, kMostSamples);
  const auto count = static_cast<int64_t>(wanted);
  std::vector<Sample<Real>> samples(bins * count);
  for (int64_t index = 0; index < std::ssize(samples); ++index) {
    const int64_t whole_bins = index / count;
    const Real position =
        start + static_cast<Real>(whole_bins) * bin + (static_cast<Real>(index % count) + Real{0.5}) * bin / wanted;
    if (!(position >= -1 && position <= static_cast<Real>(size))) continue;
    const Real inside = std::clamp<Real>(position, 0, static_cast<Real>(size - 1));
    const int64_t low = std::min(static_cast<int64_t>(inside), size - 1);
    const Real part = inside - static_cast<Real>(low);
    samples[index] = {low, std::min(low + 1, size - 1), 1 - part, part};
  }
  return samples;
}

template <class Real>
Real pool_bin(const Real* plane, int64_t width, std::span<const Sample<Real>> rows,
              std::span<const Sample<Real>> columns, bool takes_maximum) {
  if (rows.empty() || columns.empty()) return 0;
  Real pooled = takes_maximum ? -INFINITY : 0;
  for (const Sample<Real>& y : rows) {
    const Real* const above = plane + y.low * width;
    const Real* const below = plane + y.high * width;
    for (const Sample<Real>& x : columns) {
      // ONNX takes the maximum of the weighted pixels, not of their sums.
      const auto combine = [&](Real a, Real b) { return takes_maximum ? std::max(a, b) : a + b; };
      const auto along = [&](const Real* row) {
        return combine(row[x.low] * x.low_weight, row[x.high] * x.high_weight);
      };
      pooled = combine(pooled, combine(along(above) * y.low_weight, along(below) * y.high_weight));
    }
  }
  return takes_maximum ? pooled : pooled / static_cast<Real>(rows.size() * columns.size());
}

template <class Real>
void align_region(Planes<Real> planes, const Real* box, const Pooling& pooling, const Alignment& alignment) {
  const auto rows = samples_between(box[1], box[3], pooling.height, planes.height, pooling.scale, alignment);
  const auto columns = samples_between(box[0], box[2], pooling.width, planes.width, pooling.scale, alignment);
  const size_t down = rows.size() / pooling.height;
  const size_t across = columns.size() / pooling.width;
  for (int64_t channel = 0; channel < planes.channels; ++channel, planes.image += planes.height * planes.width) {
    for (int64_t y = 0; y < pooling.height; ++y) {
      for (int64_t x = 0; x < pooling.width; ++x) {
        *planes.result++ = pool_bin(planes.image, planes.width, std::span(rows).subspan(y * down, down),
                                    std::span(columns).subspan(x * across, across), alignment.takes_maximum);
      }
    }
  }
}

/// The pixels in each of the bins between two coordinates.
template <class Real>
std::vector<Range> bins_between(Real first, Real last, int64_t bins, int64_t size, float scale) {
  const Real start = std::round(first * scale);
  const Real bin = std::max<Real>(std::round(last * scale) - start + 1, 1) / static_cast<Real>(bins);
  const auto pixel = [&](Real offset) { return static_cast<int64_t>(std::fmin(std::fmax(start + offset, 0), size)); };
  std::vector<Range> ranges(bins);
  for (Real index = 0; Range& range : ranges) {
    range = {pixel(std::floor(index * bin)), pixel(std::ceil((index + 1) * bin))};
    ++index;
  }
  return ranges;
}

template <class Real>
void max_pool_region(Planes<Real> planes, const Real* box, const Pooling& pooling) {
  const std::vector<Range> rows = bins_between(box[1], box[3], pooling.height, planes.height, pooling.scale);
  const std::vector<Range> columns = bins_between(box[0], box[2], pooling.width, planes.width, pooling.scale);
  for (int64_t channel = 0; channel < planes.channels; ++channel, planes.image += planes.height * planes.width) {
    for (const Range down : rows) {
      for (const Range across : columns) {
        Real most = down.size() > 0 && across.size() > 0 ? std::numeric_limits<Real>::lowest() : 0;
        for (int64_t y = down.begin; y < down.end; ++y) {
          for (int64_t x = across.begin; x < across.end; ++x) most = std::max(most, planes.image[y * planes.width + x]);
        }
        *planes.result++ = most;
      }
    }
  }
}

/// RoiAlign has each region's image in an input of its own, and MaxRoiPool before the region's corners.
void pool_regions(HostCall& call, const Pooling& pooling, const std::optional<Alignment>& alignment) {
  const Tensor& x = call.tensor(0);
  const Shape& shape = x.shape();
  const Shape& listed = call.tensor(1).shape();
  const int64_t numbers = alignment ? 4 : 5;
  if (shape.size() != 4 || shape[2] == 0 || shape[3] == 0 || listed.size() != 2 || listed[1] != numbers) {
    fail("X and 'rois' must be images and [regions,{}], but are {} and {}", numbers, describe(x),
         describe(call.tensor(1)));
  }
  if (alignment && call.tensor(2).shape() != Shape{listed[0]}) {
    fail("'batch_indices' must have shape [{}], but is {}", listed[0], describe(call.tensor(2)));
  }
  with_real_type(x, [&]<class Real>(DType type) {
    const Tensor images = converted(x, type);
    const Tensor boxes = converted(call.tensor(1), type);
    const Tensor result = call.allocate(type, {listed[0], shape[1], pooling.height, pooling.width});
    share_work(call, result.elements() == 0 ? 0 : listed[0], result.elements() * 16, [&](int64_t region) {
      const auto image =
          prim::load_element<int64_t>(alignment ? call.tensor(2) : boxes, alignment ? region : region * numbers);
      if (image < 0 || image >= shape[0]) fail("region {} is in image {}, but there are {}", region, image, shape[0]);
      const Planes<Real> planes{images.as<Real>().data() + image * shape[1] * shape[2] * shape[3], shape[1], shape[2],
                                shape[3], result.as<Real>().data() + region * (result.elements() / listed[0])};
      const Real* const box = boxes.as<Real>().data() + (region + 1) * numbers - 4;
      alignment ? align_region(planes, box, pooling, *alignment) : max_pool_region(planes, box, pooling);
    });
    call.give(0, slot_of(converted(result, x.type()), call.input(1).free_axes & bit(0)));
  });
}

HostFunction make_roi_align(HostNode& node) {
  node.require_at_most(3, 1);
  const auto size = [&](std::string_view name) { return ops::checked_count(node.integer(name, 1), name); };
  const Pooling pooling{size("output_height"), size("output_width"), node.real("spatial_scale", 1)};
  const Alignment alignment{
      node.choice<bool>("mode", {{"avg", false}, {"max", true}}),
      node.opset() >= 16 &&
          node.choice<bool>("coordinate_transformation_mode", {{"half_pixel", true}, {"output_half_pixel", false}}),
      node.integer("sampling_ratio", 0)};
  return [=](HostCall& call) { pool_regions(call, pooling, alignment); };
}

HostFunction make_max_roi_pool(HostNode& node) {
  node.require_at_most(2, 1);
  const auto& shape = node.required<Shape>("pooled_shape");
  if (shape.size() != 2) fail("'pooled_shape' must have 2 elements, not {}", shape.size());
  const Pooling pooling{ops::checked_count(shape[0], "pooled_shape"), ops::checked_count(shape[1], "pooled_shape"),
                        node.real("spatial_scale", 1)};
  return [=](HostCall& call) { pool_regions(call, pooling, std::nullopt); };
}

constexpr auto kOps = std::to_array<HostOp>({{"MaxRoiPool", make_max_roi_pool}, {"RoiAlign", make_roi_align}});

}  // namespace

std::span<const HostOp> region_pooling_ops() { return kOps; }

}  // namespace fusewright::flow
