#include "primitives/serial_kernels.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <numeric>

#include "primitives/array.h"
#include "primitives/scalar_math.h"

namespace fusewright::prim {
namespace {

template <class T>
T read(const std::byte* elements, int64_t index) {
  T value;
  std::memcpy(&value, elements + index * int64_t{sizeof value}, sizeof value);
  return value;
}

/// Calls `visit(update, row)` for each update that goes to one of these rows, in order.
template <class Visit>
void for_each_update(std::span<const Tensor> indices, const Shape& shape, Range rows, const Visit& visit) {
  const int64_t count = indices.front().elements();
  std::array<int64_t, kChunk> targets;
  for (int64_t first = 0; first < count; first += kChunk) {
    const std::span<int64_t> chunk(targets.data(), std::min(kChunk, count - first));
    std::ranges::fill(chunk, 0);
    for (size_t axis = 0; axis < indices.size(); ++axis) {
      const int64_t size = shape[axis];
      const std::byte* const given = element_address(indices[axis], first);
      for (int64_t i = 0; int64_t& row : chunk) {
        const auto index = read<int64_t>(given, i++);
        row = row * size + (index >= 0 && index < size ? index : checked_index(index, size));
      }
    }
    for (int64_t update = first; const int64_t row : chunk) {
      if (row >= rows.begin && row < rows.end) visit(update, row);
      ++update;
    }
  }
}

/// A key whose order as an unsigned number is that of `Sort`, in which NaN is the greatest value.
template <class Wide>
uint64_t sort_key(Wide value) {
  constexpr uint64_t kSign = uint64_t{1} << 63;
  if constexpr (std::is_floating_point_v<Wide>) {
    const auto bits = std::bit_cast<uint64_t>(value + 0.0);  // The sum makes both zeros one.
    const uint64_t flipped = (bits & kSign) != 0 ? ~uint64_t{0} : kSign;
    return std::isnan(value) ? ~uint64_t{0} : bits ^ flipped;
  } else {
    return static_cast<uint64_t>(value) ^ (std::is_signed_v<Wide> ? kSign : 0);
  }
}

/// The first few of a stream of keys in sorted order. Most keys cost one comparison, with the worst that can still win.
class Selection {
 public:
  explicit Selection(int64_t count) : count_(count) {}

  void offer(uint64_t key, int64_t position) {
    if (has_bound_ && key >= bound_) return;
    candidates_.emplace_back(key, position);
    if (std::ssize(candidates_) < 2 * count_ + kSlack) return;
    drop_losers();
    bound_ = candidates_.back().first;
    has_bound_ = true;
  }

  /// Writes the positions, and starts again.
  void finish(std::byte* positions) {
    if (std::ssize(candidates_) > count_) drop_losers();
    std::ranges::sort(candidates_);
    for (int64_t index = 0; index < count_; ++index)
      std::memcpy(positions + index * sizeof(int64_t), &candidates_[index].second, sizeof(int64_t));
    candidates_.clear();
    has_bound_ = false;
  }

 private:
  static constexpr int64_t kSlack = 8;

  void drop_losers() {
    std::ranges::nth_element(candidates_, candidates_.begin() + count_ - 1);
    candidates_.resize(count_);
  }

  int64_t count_;
  std::vector<std::pair<uint64_t, int64_t>> candidates_;
  uint64_t bound_ = 0;
  bool has_bound_ = false;
};

/// Calls `visit(values, done)` on each chunk of a row of the tensor, `done` of whose elements come before it.
template <class Wide, class Visit>
void for_each_piece(const Tensor& tensor, int64_t row, const Visit& visit) {
  const int64_t length = tensor.shape().back();
  std::array<Wide, kChunk> buffer;
  for (int64_t done = 0; done < length; done += kChunk) {
    const std::span<Wide> values(buffer.data(), std::min(kChunk, length - done));
    load_elements<Wide>(tensor.type(), element_address(tensor, row * length + done), 1, values);
    visit(values, done);
  }
}

}  // namespace

int64_t scatter_rows(const Shape& result, size_t indices) {
  return count_elements({result.begin(), result.begin() + static_cast<int64_t>(indices)});
}

void run_scatter(const Scatter& scatter, std::span<const Tensor> operands, const Tensor& result, Range rows) {
  const std::span<const Tensor> indices = operands.subspan(2);
  const DType type = result.type();
  const int64_t length = operands[1].elements() / indices.front().elements();
  const int64_t bytes = length * static_cast<int64_t>(size_of(type));
  auto* const targets = static_cast<std::byte*>(result.data());
  const auto* const updates = static_cast<const std::byte*>(operands[1].data());
  const auto each = [&](const auto& apply) {
    for_each_update(indices, result.shape(), rows,
                    [&](int64_t update, int64_t row) { apply(targets + row * bytes, updates + update * bytes); });
  };

  std::memcpy(targets + rows.begin * bytes, element_address(operands[0], rows.begin * length), rows.size() * bytes);
  if (!scatter.combine && bytes == sizeof(float)) {
    each([](std::byte* target, const std::byte* update) { std::memcpy(target, update, sizeof(float)); });
  } else if (!scatter.combine) {
    each([bytes](std::byte* target, const std::byte* update) { std::memcpy(target, update, bytes); });
  } else if (type == DType::Float32 && scatter.combine == ScalarOp::Add) {
    each([length](std::byte* target, const std::byte* update) {
      for (int64_t index = 0; index < length; ++index) {
        const float total = read<float>(target, index) + read<float>(update, index);
        std::memcpy(target + index * sizeof total, &total, sizeof total);
      }
    });
  } else {
    with_wide_type(type, [&, op = *scatter.combine]<class Wide>() {
      std::vector<Wide> totals(length);
      std::vector<Wide> terms(length);
      each([&](std::byte* target, const std::byte* update) {
        load_elements<Wide>(type, target, 1, totals);
        load_elements<Wide>(type, update, 1, terms);
        std::ranges::transform(totals, terms, totals.begin(), [op](Wide a, Wide b) { return compute(op, a, b); });
        store_elements<Wide>(type, target, 1, totals);
      });
    });
  }
}

void run_scan(const Scan& scan, const Tensor& operand, const Tensor& result, Range rows) {
  with_wide_type(operand.type(), [&]<class Wide>() {
    // Integers are summed without a sign, so that they wrap.
    using Sum = std::conditional_t<std::is_floating_point_v<Wide>, Wide, uint64_t>;
    for (int64_t row = rows.begin; row < rows.end; ++row) {
      Wide carried{};
      for_each_piece<Wide>(operand, row, [&](std::span<Wide> values, int64_t done) {
        if (done > 0) values.front() = compute(scan.op, carried, values.front());
        if (scan.op == ScalarOp::Add) {
          std::partial_sum(values.begin(), values.end(), values.begin(),
                           [](Sum a, Sum b) { return static_cast<Wide>(a + b); });
        } else {
          std::partial_sum(values.begin(), values.end(), values.begin(),
                           [&](Wide a, Wide b) { return compute(scan.op, a, b); });
        }
        carried = values.back();
        store_elements<Wide>(result.type(), element_address(result, row * result.shape().back() + done), 1, values);
      });
    }
  });
}

void run_sort(const Sort& sort, const Tensor& operand, const Tensor& result, Range rows) {
  const int64_t kept = result.shape().back();
  const uint64_t flip = sort.descending ? ~uint64_t{0} : 0;
  Selection selection(kept);
  with_wide_type(operand.type(), [&]<class Wide>() {
    for (int64_t row = rows.begin; row < rows.end; ++row) {
      for_each_piece<Wide>(operand, row, [&](std::span<const Wide> values, int64_t position) {
        for (const Wide value : values) selection.offer(sort_key(value) ^ flip, position++);
      });
      selection.finish(element_address(result, row * kept));
    }
  });
}

}  // namespace fusewright::prim
