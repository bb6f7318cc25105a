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

/// A pixel that a bin's samples lie beside, along one axis.
template <class Real>
struct Tap {
  int64_t pixel;
  Real weight;
};

/// Those of each of the bins between two coordinates. For a mean, each pixel has one, and their weights add up to one
/// less the share of the samples that lie outside.
template <class Real>
std::vector<std::vector<Tap<Real>>> taps_between(Real first, Real last, int64_t bins, int64_t size, float scale,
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
  std::vector<std::vector<Tap<Real>>> taps(bins);
  for (int64_t index = 0; index < bins * count; ++index) {
    const int64_t whole_bins = index / count;
    const auto add = [&, &of_bin = taps[whole_bins]](int64_t pixel, Real weight) {
      const auto recent = of_bin.end() - (alignment.takes_maximum ? 0 : std::min<int64_t>(std::ssize(of_bin), 2));
      auto same = std::ranges::find(recent, of_bin.end(), pixel, &Tap<Real>::pixel);
      if (same == of_bin.end()) same = of_bin.insert(same, {pixel, 0});
      same->weight += alignment.takes_maximum ? weight : weight / wanted;
    };
    const Real position =
        start + static_cast<Real>(whole_bins) * bin + (static_cast<Real>(index % count) + Real{0.5}) * bin / wanted;
    if (!(position >= -1 && position <= static_cast<Real>(size))) {
      add(0, 0);
      continue;
    }
    const Real inside = std::clamp<Real>(position, 0, static_cast<Real>(size - 1));
    const int64_t low = std::min(static_cast<int64_t>(inside), size - 1);
    const Real part = inside - static_cast<Real>(low);
    add(low, 1 - part);
    add(std::min(low + 1, size - 1), part);
  }
  return taps;
}

/// ONNX takes the maximum of the weighted pixels, not of the samples.
template <class Real>
Real pool_bin(const Real* plane, int64_t width, const std::vector<Tap<Real>>& rows,
              const std::vector<Tap<Real>>& columns, bool takes_maximum) {
  if (rows.empty() || columns.empty()) return 0;
  const Real nothing = takes_maximum ? -INFINITY : 0;
  const auto combine = [&](Real a, Real b) { return takes_maximum ? std::max(a, b) : a + b; };
  Real pooled = nothing;
  for (const Tap<Real>& y : rows) {
    Real along = nothing;
    for (const Tap<Real>& x : columns) along = combine(along, plane[y.pixel * width + x.pixel] * x.weight);
    pooled = combine(pooled, along * y.weight);
  }
  return pooled;
}

template <class Real>
void align_region(Planes<Real> planes, const Real* box, const Pooling& pooling, const Alignment& alignment) {
  const auto rows = taps_between(box[1], box[3], pooling.height, planes.height, pooling.scale, alignment);
  const auto columns = taps_between(box[0], box[2], pooling.width, planes.width, pooling.scale, alignment);
  for (int64_t channel = 0; channel < planes.channels; ++channel, planes.image += planes.height * planes.width) {
    for (const auto& down : rows) {
      for (const auto& across : columns)
        *planes.result++ = pool_bin(planes.image, planes.width, down, across, alignment.takes_maximum);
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
