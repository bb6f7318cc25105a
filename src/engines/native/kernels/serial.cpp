#include "engines/native/kernels/serial.h"

#include <algorithm>

#include "base/check.h"
#include "primitives/serial_kernels.h"

namespace fusewright::native {
namespace {

class SerialKernel final : public runtime::Kernel {
 public:
  SerialKernel(prim::Operation operation, std::vector<DenseOperand> operands, DenseOperand result, std::string origin,
               size_t batch_axes)
      : operation_(std::move(operation)),
        tensors_(std::move(operands)),
        origin_(std::move(origin)),
        batch_axes_(batch_axes) {
    for (const DenseOperand& operand : tensors_) reads.push_back({operand.buffer});
    writes = {{result.buffer}};
    tensors_.push_back(std::move(result));
  }
  std::unique_ptr<runtime::BoundKernel> bind(const SizeValues& sizes) const override {
    return std::make_unique<Bound>(*this, sizes);
  }
  std::string describe(const SizeValues& sizes) const override {
    const char* const name = std::holds_alternative<prim::Scan>(operation_) ? "scan" : "sort";
    const bool scatters = std::holds_alternative<prim::Scatter>(operation_);
    const Dims& shape = (scatters ? tensors_.back() : tensors_.front()).shape;
    return fmt::format("{} {}", scatters ? "scatter" : name, fmt::join(sizes(shape), "x"));
  }

 private:
  class Bound final : public runtime::BoundKernel {
   public:
    Bound(const SerialKernel& kernel, const SizeValues& sizes) : kernel_(kernel) {
      for (const DenseOperand& tensor : kernel.tensors_) {
        places_.emplace_back(sizes(tensor.offset) * static_cast<int64_t>(size_of(tensor.type)), sizes(tensor.shape));
      }
      const Shape& result = places_.back().second;
      if (std::holds_alternative<prim::Scatter>(kernel.operation_)) {
        // Every part of a batch reads all its indices, so there are only as many as the elements to move pay for.
        constexpr int64_t kElementsPerIndex = 16;
        const size_t indices = places_.size() - 3;
        const int64_t index_elements = count_elements(places_[2].second) * static_cast<int64_t>(indices);
        const int64_t moved = count_elements(result) + count_elements(places_[1].second);
        result_rows_ = prim::scatter_rows(result, kernel.batch_axes_ + indices);
        const int64_t batches = prim::scatter_rows(result, kernel.batch_axes_);
        columns =
            batches * std::clamp<int64_t>(moved / (index_elements * kElementsPerIndex), 1, result_rows_ / batches);
        cycles = static_cast<double>(moved) / 2 + static_cast<double>(2 * index_elements);
      } else {
        const auto* const scan = std::get_if<prim::Scan>(&kernel.operation_);
        columns = result_rows_ =
            scan != nullptr ? prim::scan_rows(*scan, result) : count_elements(result) / result.back();
        cycles = 4 * static_cast<double>(count_elements(places_.front().second));
      }
      prefers_column_cuts = true;
    }

    void run(const runtime::Frame& frame, Range /*rows*/, Range parts) const override {
      const Range all{0, result_rows_};
      const Range mine = columns == result_rows_
                             ? parts
                             : Range{all.part(parts.begin, columns).begin, all.part(parts.end - 1, columns).end};
      std::vector<Tensor> tensors;
      for (const auto& [offset, shape] : places_) {
        const DenseOperand& tensor = kernel_.tensors_[tensors.size()];
        tensors.emplace_back(tensor.type, shape, frame.buffers[tensor.buffer] + offset);
      }
      const auto compute = [&] {
        if (const auto* scatter = std::get_if<prim::Scatter>(&kernel_.operation_)) {
          prim::run_scatter(*scatter, std::span(tensors).first(tensors.size() - 1), tensors.back(), mine,
                            kernel_.batch_axes_);
        } else if (const auto* scan = std::get_if<prim::Scan>(&kernel_.operation_)) {
          prim::run_scan(*scan, tensors[0], tensors[1], mine);
        } else {
          prim::run_sort(std::get<prim::Sort>(kernel_.operation_), tensors[0], tensors[1], mine);
        }
      };
      in_context([&] { return kernel_.origin_; }, compute);
    }

   private:
    const SerialKernel& kernel_;
    std::vector<std::pair<int64_t, Shape>> places_;
    int64_t result_rows_;
  };

  prim::Operation operation_;
  std::vector<DenseOperand> tensors_;  // The operands, then the result.
  std::string origin_;
  size_t batch_axes_;
};

}  // namespace

std::unique_ptr<runtime::Kernel> make_serial_kernel(prim::Operation operation, std::vector<DenseOperand> operands,
                                                    DenseOperand result, std::string origin, size_t batch_axes) {
  return std::make_unique<SerialKernel>(std::move(operation), std::move(operands), std::move(result), std::move(origin),
                                        batch_axes);
}

}  // namespace fusewright::native
