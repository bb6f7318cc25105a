#include "compare/layouts.h"

#include <algorithm>
#include <cstring>
#include <numeric>
#include <set>

#include "compare/output.h"
#include "compare/python_services.h"
#include "primitives/elements.h"

namespace fusewright::compare {
namespace {

using Axis = View::Axis;
using Names = std::set<std::string_view>;

constexpr int64_t kCube = 16;

bool converts(std::string_view from, std::string_view to) {
  static const std::map<std::string_view, Names> kTargets{
      {"NC1HWC0", {"NCHW", "NHWC", "HWCN"}},  {"NDC1HWC0", {"NCDHW", "ND"}},   {"FRACTAL_NZ", {"ND", "NCHW", "NHWC"}},
      {"FRACTAL_Z", {"NCHW", "HWCN"}},        {"NCHW", {"NHWC", "FRACTAL_Z"}}, {"NHWC", {"NCHW", "HWCN", "FRACTAL_Z"}},
      {"HWCN", {"NCHW", "NHWC", "FRACTAL_Z"}}};
  return kTargets.contains(from) && kTargets.at(from).contains(to);
}

template <class Item>
std::vector<Item> permuted(const std::vector<Item>& items, std::string_view from, std::string_view to) {
  if (items.size() != from.size())
    refuse(Status::BadShape, "{} needs {} axes, not {}", from, from.size(), items.size());
  std::vector<Item> result;
  for (const char letter : to) result.push_back(items[from.find(letter)]);
  return result;
}

Axis joined(const Axis& blocks, const Axis& within) {
  return {blocks.size * within.size, blocks.stride, std::max<int64_t>(within.size, 1), within.stride};
}

const std::vector<Axis>& axes_of(const View& view, std::string_view layout, size_t rank) {
  if (view.axes().size() != rank) {
    refuse(Status::BadShape, "{} needs {} axes, but the shape is {}", layout, rank, shape_text(view.shape()));
  }
  return view.axes();
}

View from_fractal_nz(const View& stored, const Shape& target) {
  std::vector<Axis> axes = stored.axes();
  const size_t rank = target.size();
  if (rank >= 2 && axes.size() == rank + 2) {
    const Axis rows = joined(axes[rank - 1], axes[rank]);
    axes[rank - 1] = joined(axes[rank - 2], axes[rank + 1]);
    axes[rank - 2] = rows;
    axes.resize(rank);
    bool fits = true;
    for (size_t i = 0; i < rank; ++i) {
      fits &= target[i] <= axes[i].size && target[i] > axes[i].size - std::max(axes[i].block, i + 2 < rank ? 1 : kCube);
    }
    if (fits) return stored.with_axes(axes);
  }
  refuse(Status::BadArgument, "FRACTAL_NZ of shape {} cannot hold the shape {}", shape_text(stored.shape()),
         shape_text(target));
}

/// Where FRACTAL_Z keeps filters that come in groups: as many groups as fill whole blocks share a slab, along its
/// diagonal.
class FractalZ {
 public:
  /// The shape is NCHW, with the channels of one group.
  FractalZ(Shape shape, int64_t groups, int64_t n0, int64_t c0) : shape_(std::move(shape)), n0_(n0), c0_(c0) {
    groups = std::max<int64_t>(groups, 1);
    if (count_elements(shape_) == 0 || n0 * c0 == 0 || shape_[0] % groups != 0) {
      refuse(Status::BadShape, "filters of shape {} do not make {} groups in FRACTAL_Z", shape_text(shape_), groups);
    }
    filters_ = shape_[0] / groups;
    sharing_ = std::min(groups, std::lcm(kCube / std::gcd(shape_[1], kCube), kCube / std::gcd(filters_, kCube)));
    c1_ = ceil_div(sharing_ * shape_[1], c0);
    stored_ = {ceil_div(groups, sharing_) * c1_ * shape_[2] * shape_[3], ceil_div(sharing_ * filters_, n0), n0, c0};
  }

  const Shape& stored_shape() const { return stored_; }

  /// Calls `body` with each element's row-major position in NCHW and in FRACTAL_Z.
  void for_each(const auto& body) const {
    const int64_t pixels = shape_[2] * shape_[3];
    int64_t position = 0;
    for (int64_t n = 0; n < shape_[0]; ++n) {
      const int64_t group = n / filters_;
      const int64_t filter = group % sharing_ * filters_ + n % filters_;
      for (int64_t c = 0; c < shape_[1]; ++c) {
        const int64_t channel = group % sharing_ * shape_[1] + c;
        const int64_t row = (group / sharing_ * c1_ + channel / c0_) * pixels;
        for (int64_t pixel = 0; pixel < pixels; ++pixel) {
          body(position++, ((row + pixel) * stored_[1] * n0_ + filter) * c0_ + channel % c0_);
        }
      }
    }
  }

 private:
  Shape shape_;
  Shape stored_;
  int64_t n0_, c0_, filters_, sharing_, c1_;
};

void copy_element(const Tensor& from, int64_t source, const Tensor& to, int64_t target) {
  std::memcpy(prim::element_address(to, target), prim::element_address(from, source), size_of(from.type()));
}

Tensor to_fractal_z(const Tensor& filters, int64_t groups) {
  const FractalZ places(filters.shape(), groups, kCube, kCube);
  Tensor stored(filters.type(), places.stored_shape());
  std::memset(stored.data(), 0, stored.bytes());
  places.for_each([&](int64_t plain, int64_t blocked) { copy_element(filters, plain, stored, blocked); });
  return stored;
}

/// The target and the result are NCHW.
View from_fractal_z(const StoredTensor& stored, const Shape& target) {
  const View view(stored.tensor);
  const std::vector<Axis>& axes = axes_of(view, stored.layout, 4);
  const FractalZ places(target, stored.groups, axes[2].size, axes[3].size);
  const int64_t pixels = target[2] * target[3];
  if (stored.groups >= 2 ? places.stored_shape() != view.shape() : axes[0].size % pixels != 0) {
    refuse(Status::BadShape, "FRACTAL_Z of shape {} cannot hold the shape {}", shape_text(view.shape()),
           shape_text(target));
  }
  if (stored.groups >= 2) {
    Tensor filters(view.type(), target);
    places.for_each([&](int64_t plain, int64_t blocked) { copy_element(stored.tensor, blocked, filters, plain); });
    return filters;
  }
  const int64_t step = axes[0].stride;
  return view.with_axes({joined(axes[1], axes[2]),
                         joined({axes[0].size / pixels, step * pixels}, axes[3]),
                         {target[2], step * target[3]},
                         {target[3], step}});
}

bool fits(const StoredTensor& stored, std::string_view layout, const Shape& target) try {
  return crops_only_padding(to_layout(stored, layout, target), target);
} catch (const Error&) {
  return false;
}

}  // namespace

std::optional<fs::path> find_converter(const fs::path& scripts, std::string_view from, std::string_view to) {
  const fs::path script = scripts / "format_convert" / fmt::format("convert_{}_to_{}.py", from, to);
  return !scripts.empty() && fs::exists(script) ? std::optional(script) : std::nullopt;
}

bool is_plain(std::string_view layout) { return layout == "NCHW" || layout == "NHWC" || layout == "HWCN"; }

View to_layout(const StoredTensor& stored, std::string_view layout, const Shape& target, const fs::path& scripts) {
  View view(stored.tensor);
  const std::string_view from = stored.layout;
  if (from == layout) return view;
  if (const std::optional<fs::path> script = find_converter(scripts, from, layout)) {
    const auto groups = layout == "FRACTAL_Z" ? std::optional(std::max<int64_t>(stored.groups, 1)) : std::nullopt;
    PythonServices& python = python_services();
    return with_status(Status::BadConverter,
                       [&] { return python.run_converter(*script, numpy_copy(stored.tensor), target, groups); });
  }
  if (!converts(from, layout)) refuse(Status::BadLayout, "there is no conversion from {} to {}", from, layout);
  if (layout == "FRACTAL_Z") return to_fractal_z(permute(view, from, "NCHW").dense(), stored.groups);
  if (is_plain(from)) return permute(view, from, layout);
  if (from == "NC1HWC0") {
    const std::vector<Axis>& axes = axes_of(view, from, 5);
    return permute(view.with_axes({axes[0], joined(axes[1], axes[4]), axes[2], axes[3]}), "NCHW", layout);
  }
  if (target.empty()) refuse(Status::BadArgument, "converting {} needs the shape of the result", from);
  if (from == "FRACTAL_NZ") return from_fractal_nz(view, target);
  if (from == "FRACTAL_Z") return permute(from_fractal_z(stored, permute(target, layout, "NCHW")), "NCHW", layout);
  const std::vector<Axis>& axes = axes_of(view, from, 6);
  return view.with_axes({axes[0], joined(axes[2], axes[5]), axes[1], axes[3], axes[4]});
}

View permute(const View& view, std::string_view from, std::string_view to) {
  return view.with_axes(permuted(view.axes(), from, to));
}

Shape permute(const Shape& shape, std::string_view from, std::string_view to) { return permuted(shape, from, to); }

View crop(const View& view, const Shape& shape) {
  std::vector<Axis> axes = view.axes();
  if (!std::ranges::equal(axes, shape, [](const Axis& axis, int64_t size) { return size >= 0 && size <= axis.size; })) {
    refuse(Status::BadShape, "cannot crop {} to {}", shape_text(view.shape()), shape_text(shape));
  }
  for (size_t i = 0; i < axes.size(); ++i) axes[i].size = shape[i];
  return view.with_axes(axes);
}

bool crops_only_padding(const View& view, const Shape& shape) {
  return std::ranges::equal(view.axes(), shape, [](const Axis& axis, int64_t size) {
    return size >= 0 && size <= axis.size && size > axis.size - axis.block;
  });
}

Shape original_shape_for(const StoredTensor& stored, std::string_view layout) {
  const Shape& original = stored.original_shape;
  if (original.size() != 4 || !is_plain(layout) || stored.layout == "FRACTAL_NZ") return original;
  for (const std::string_view order : std::array<std::string_view, 4>{layout, "NCHW", "NHWC", "HWCN"}) {
    if (Shape shape = permute(original, order, layout); fits(stored, layout, shape)) return shape;
  }
  return original;
}

LaidOut restore(const StoredTensor& stored, const fs::path& scripts) {
  const size_t rank = stored.original_shape.size();
  const std::string_view layout = rank == 4 ? "NCHW" : "ND";
  const Shape target = original_shape_for(stored, layout);
  if (rank < 2 || rank > 4 || !(find_converter(scripts, stored.layout, layout) || fits(stored, layout, target))) {
    return {stored.tensor, stored.layout};
  }
  return {crop(to_layout(stored, layout, target, scripts), target), layout};
}

}  // namespace fusewright::compare
