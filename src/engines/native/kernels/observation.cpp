#include "engines/native/kernels/observation.h"

namespace fusewright::native {
namespace {

class ObservationKernel final : public runtime::Kernel {
 public:
  ObservationKernel(std::shared_ptr<InputObserver> observer, std::string layer, Access rows, int64_t channels,
                    BufferId token)
      : observer_(std::move(observer)), layer_(std::move(layer)), rows_(std::move(rows)), channels_(channels) {
    reads = {{rows_.buffer}};
    writes = {{token}};
  }
  std::unique_ptr<runtime::BoundKernel> bind(const SizeValues& sizes) const override {
    return std::make_unique<Bound>(*this, sizes(rows_.offset), sizes(count_of(rows_.layout)));
  }
  std::string describe(const SizeValues& /*sizes*/) const override { return "observe"; }

 private:
  class Bound final : public runtime::BoundKernel {
   public:
    Bound(const ObservationKernel& kernel, int64_t offset, size_t count)
        : kernel_(kernel), offset_(offset), count_(count) {}

    void run(const runtime::Frame& frame, Range /*rows*/, Range /*columns*/) const override {
      const auto* const first = reinterpret_cast<const float*>(frame.buffers[kernel_.rows_.buffer]) + offset_;
      kernel_.observer_->observe(kernel_.layer_, {first, count_}, kernel_.channels_);
    }

   private:
    const ObservationKernel& kernel_;
    int64_t offset_;
    size_t count_;
  };

  std::shared_ptr<InputObserver> observer_;
  std::string layer_;
  Access rows_;
  int64_t channels_;
};

}  // namespace

std::unique_ptr<runtime::Kernel> make_observation_kernel(std::shared_ptr<InputObserver> observer, std::string layer,
                                                         const Access& rows, int64_t channels, BufferId token) {
  return std::make_unique<ObservationKernel>(std::move(observer), std::move(layer), rows, channels, token);
}

}  // namespace fusewright::native
