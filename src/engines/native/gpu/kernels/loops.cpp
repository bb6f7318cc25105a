#include "engines/native/gpu/kernels/loops.h"

#include <algorithm>
#include <numeric>

namespace fusewright::native::gpu {
namespace {

class LoopKernel final : public Kernel {
 public:
  LoopKernel(LoopNest nest, std::span<const runtime::Buffer> buffers) : nest_(std::move(nest)), plan_(nest_) {
    record_uses(nest_, buffers, *this);
    if (!reduces()) overwritable = find_overwritable(nest_, buffers);
    typical_work = static_cast<double>(nest_.points().hint());
  }

  Schedule schedule(const SizeValues& sizes, const Machine& machine) const override {
    return (reduces() ? schedule_reduction : schedule_element_wise)(nest_, plan_, sizes, machine);
  }

  std::string describe(const SizeValues& sizes) const override { return describe_loop(nest_, sizes); }
  const LoopNest* nest() const override { return &nest_; }

 private:
  bool reduces() const { return std::ranges::any_of(nest_.axes, &LoopNest::Axis::reduced); }

  LoopNest nest_;
  LoopPasses plan_;
};

}  // namespace

std::unique_ptr<Kernel> make_loop_kernel(LoopNest nest, std::span<const runtime::Buffer> buffers) {
  return std::make_unique<LoopKernel>(std::move(nest), buffers);
}

FlatAxes::FlatAxes(const LoopNest& nest, bool reduced, int lanes) : rank_(nest.axes.size()), lanes_(lanes) {
  for (size_t axis = 0; axis < rank_; ++axis) {
    if (nest.axes[axis].reduced != reduced) continue;
    axes_.push_back(axis);
    extents_.push_back(parts_of(nest.axes[axis].extent, axis + 1 == rank_ ? lanes : 1));
  }
}

Number FlatAxes::count() const { return std::accumulate(extents_.begin(), extents_.end(), Number(1), times); }

std::vector<Value> FlatAxes::indices(Emitter& emitter, Value index) const {
  std::vector<Value> indices(rank_);
  for (size_t place = 0; const Value digit : emitter.digits(index, extents_)) indices[axes_[place++]] = digit;
  if (indices.back()) indices.back() = indices.back() * lanes_;
  return indices;
}

}  // namespace fusewright::native::gpu
