#include "primitives/serial_kernels.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <limits>
#include <numeric>
#include <utility>

#include "base/every_width.h"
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

void fill(std::span<std::byte> memory, const Tensor& element) {
  constexpr size_t kCachedBytes = 4096;
  if (memory.empty()) return;
  std::memcpy(memory.data(), element.data(), element.bytes());
  for (size_t done = element.bytes(), step = 0; done < memory.size(); done += step) {
    step = std::min({done, kCachedBytes, memory.size() - done});
    std::memcpy(&memory[done], memory.data(), step);
  }
}

void add_float(std::byte* totals, const std::byte* terms, int64_t index) {
  const float total = read<float>(totals, index) + read<float>(terms, index);
  std::memcpy(totals + index * sizeof total, &total, sizeof total);
}

/// Calls `visit(update, row)` for each update that goes to one of these rows, in order.
template <class Visit>
void for_each_update(std::span<const Tensor> indices, const Shape& shape, size_t batch_axes, Range rows,
                     const Visit& visit) {
  const int64_t batches = scatter_rows(shape, batch_axes);
  const int64_t batch_updates = indices.front().elements() / batches;
  const int64_t batch_rows = scatter_rows(shape, batch_axes + indices.size()) / batches;
  const int64_t end = ceil_div(rows.end, batch_rows) * batch_updates;
  std::array<int64_t, kChunk> targets;
  for (int64_t first = rows.begin / batch_rows * batch_updates; first < end; first += kChunk) {
    const std::span<int64_t> chunk(targets.data(), std::min(kChunk, end - first));
    for (int64_t done = 0, batch = first / batch_updates; done < std::ssize(chunk); ++batch) {
      const int64_t stop = std::min((batch + 1) * batch_updates - first, std::ssize(chunk));
      std::fill(chunk.begin() + std::exchange(done, stop), chunk.begin() + stop, batch);
    }
    for (size_t axis = 0; axis < indices.size(); ++axis) {
      const int64_t size = shape[batch_axes + axis];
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

/// A key whose order as a signed integer is that of `Sort`, in which NaN is the greatest value. It has no branch.
template <class Key, class Number>
Key sort_key(Number value) {
  constexpr Key kMost = std::numeric_limits<Key>::max();
  if constexpr (std::is_floating_point_v<Number>) {
    const auto bits = std::bit_cast<Key>(value);
    const Key magnitude = bits & kMost;
    const Key sign = bits >> std::numeric_limits<Key>::digits;
    return magnitude > std::bit_cast<Key>(std::numeric_limits<Number>::infinity()) ? kMost : (magnitude ^ sign) - sign;
  } else {
    return static_cast<Key>(value) ^ (std::is_signed_v<Number> ? 0 : ~kMost);
  }
}

/// The first few of a stream of keys in sorted order. Most keys are only compared with the worst that can still win.
template <class Key>
class Selection {
 public:
  explicit Selection(int64_t count) : count_(count) {}

  void offer(std::span<const Key> keys, int64_t position) {
    constexpr size_t kBlock = 16;
    for (size_t first = 0; first < keys.size(); first += kBlock) {
      if (has_bound_ && first + kBlock <= keys.size()) {
        int winners = 0;
        for (size_t lane = 0; lane < kBlock; ++lane) winners |= keys[first + lane] < bound_ ? 1 : 0;
        if (winners == 0) continue;
      }
      for (size_t index = first; index < std::min(first + kBlock, keys.size()); ++index) {
        if (!has_bound_ || keys[index] < bound_) admit({keys[index], position + static_cast<int64_t>(index)});
      }
    }
  }

  /// Writes the positions, and starts again.
  void finish(std::byte* positions) {
    if (count_ > kFew) {
      drop_losers();
      std::ranges::sort(candidates_);
    }
    for (int64_t index = 0; index < count_; ++index) {
      std::memcpy(positions + index * sizeof(int64_t), &candidates_[index].second, sizeof(int64_t));
    }
    candidates_.clear();
    has_bound_ = false;
  }

 private:
  using Candidate = std::pair<Key, int64_t>;
  /// So many are kept in order. More are gathered until half of them can be dropped at once.
  static constexpr int64_t kFew = 16;

  void admit(Candidate candidate) {
    if (count_ <= kFew) {
      if (!has_bound_) candidates_.emplace_back();
      size_t place = candidates_.size() - 1;
      for (; place > 0 && candidate.first < candidates_[place - 1].first; --place)
        candidates_[place] = candidates_[place - 1];
      candidates_[place] = candidate;
      if (std::ssize(candidates_) < count_) return;
    } else {
      candidates_.push_back(candidate);
      if (std::ssize(candidates_) < 2 * count_) return;
      drop_losers();
    }
    bound_ = candidates_.back().first;
    has_bound_ = true;
  }

  void drop_losers() {
    std::ranges::nth_element(candidates_, candidates_.begin() + count_ - 1);
    candidates_.resize(count_);
  }

  int64_t count_;
  std::vector<Candidate> candidates_;
  Key bound_ = 0;
  bool has_bound_ = false;
};

/// `Number` is a wide type, or float for float32.
template <class Number, class Key>
void sort_rows(const Sort& sort, const Tensor& operand, const Tensor& result, Range rows) {
  const int64_t length = operand.shape().back();
  const Key flip = sort.descending ? -1 : 0;
  Selection<Key> selection(result.shape().back());
  std::array<Number, kChunk> numbers;
  std::array<Key, kChunk> keys;
  for (int64_t row = rows.begin; row < rows.end; ++row) {
    for (int64_t done = 0; done < length; done += kChunk) {
      const int64_t count = std::min(kChunk, length - done);
      const std::byte* const first = element_address(operand, row * length + done);
      if constexpr (std::is_same_v<Number, float>) {
        std::memcpy(numbers.data(), first, count * sizeof(float));
      } else {
        load_elements<Number>(operand.type(), first, 1, std::span(numbers).first(count));
      }
      for (int64_t index = 0; index < count; ++index) keys[index] = sort_key<Key>(numbers[index]) ^ flip;
      selection.offer(std::span(keys).first(count), done);
    }
    selection.finish(element_address(result, row * result.shape().back()));
  }
}

/// The most elements side by side in one row of a Scan.
constexpr int64_t kAbreast = 1024;

int64_t elements_after(const Shape& shape, int axis) { return count_elements({shape.begin() + axis + 1, shape.end()}); }

/// One step of sums of float32 that lie side by side.
FUSEWRIGHT_EVERY_WIDTH void add_abreast(const std::byte* from, std::byte* to, double* totals, int64_t count) {
  for (int64_t lane = 0; lane < count; ++lane) {
    const auto total = static_cast<float>(totals[lane] += read<float>(from, lane));
    std::memcpy(to + lane * int64_t{sizeof total}, &total, sizeof total);
  }
}

/// `Stored` is the tensor's element as C++ has it, or void for any other. `step(a, b)` combines the total so far with
/// the next element.
template <class Wide, class Stored, class Step>
void scan_with(const Step& step, int axis, const Tensor& operand, const Tensor& result, Range rows) {
  const auto* const from = static_cast<const std::byte*>(operand.data());
  auto* const to = static_cast<std::byte*>(result.data());
  const auto load = [&](int64_t index) -> Wide {
    if constexpr (std::is_void_v<Stored>) {
      return load_element<Wide>(operand, index);
    } else {
      return read<Stored>(from, index);
    }
  };
  const auto store = [&](int64_t index, Wide total) {
    if constexpr (std::is_void_v<Stored>) {
      store_element(result, index, total);
    } else {
      const auto element = static_cast<Stored>(total);
      std::memcpy(to + index * int64_t{sizeof element}, &element, sizeof element);
    }
    return total;
  };
  const int64_t length = operand.shape()[axis];
  const int64_t stride = elements_after(operand.shape(), axis);
  const int64_t strips = ceil_div(stride, kAbreast);
  std::array<Wide, kAbreast> totals;
  for (int64_t row = rows.begin; stride == 1 && row < rows.end; ++row) {
    Wide total = store(row * length, load(row * length));
    for (int64_t index = row * length + 1; index < (row + 1) * length; ++index)
      total = store(index, step(total, load(index)));
  }
  for (int64_t row = rows.begin; stride > 1 && row < rows.end; ++row) {
    const Range strip = Range{0, stride}.part(row % strips, strips);
    int64_t first = row / strips * length * stride + strip.begin;
    for (int64_t lane = 0; lane < strip.size(); ++lane) totals[lane] = store(first + lane, load(first + lane));
    for (int64_t done = 1; done < length; ++done) {
      first += stride;
      if constexpr (std::is_same_v<Stored, float> && std::is_same_v<Step, std::plus<>>) {
        add_abreast(from + first * sizeof(float), to + first * sizeof(float), totals.data(), strip.size());
      } else {
        for (int64_t lane = 0; lane < strip.size(); ++lane)
          totals[lane] = store(first + lane, step(totals[lane], load(first + lane)));
      }
    }
  }
}

}  // namespace

int64_t scatter_rows(const Shape& result, size_t indices) {
  return count_elements({result.begin(), result.begin() + static_cast<int64_t>(indices)});
}

void run_scatter(const Scatter& scatter, std::span<const Tensor> operands, const Tensor& result, Range rows,
                 size_t batch_axes) {
  const std::span<const Tensor> indices = operands.subspan(2);
  const DType type = result.type();
  const int64_t length = operands[1].elements() / indices.front().elements();
  const int64_t bytes = length * static_cast<int64_t>(size_of(type));
  auto* const targets = static_cast<std::byte*>(result.data());
  const auto* const updates = static_cast<const std::byte*>(operands[1].data());
  const auto each = [&](const auto& apply) {
    for_each_update(indices, result.shape(), batch_axes, rows,
                    [&](int64_t update, int64_t row) { apply(targets + row * bytes, updates + update * bytes); });
  };

  if (operands[0].elements() == 1) {
    fill({targets + rows.begin * bytes, targets + rows.end * bytes}, operands[0]);
  } else {
    std::memcpy(targets + rows.begin * bytes, element_address(operands[0], rows.begin * length), rows.size() * bytes);
  }
  const bool adds_floats = type == DType::Float32 && scatter.combine == ScalarOp::Add;
  if (!scatter.combine && bytes == sizeof(float)) {
    each([](std::byte* target, const std::byte* update) { std::memcpy(target, update, sizeof(float)); });
  } else if (!scatter.combine) {
    each([bytes](std::byte* target, const std::byte* update) { std::memcpy(target, update, bytes); });
  } else if (adds_floats && length == 1) {
    each([](std::byte* target, const std::byte* update) { add_float(target, update, 0); });
  } else if (adds_floats) {
    each([length](std::byte* target, const std::byte* update) {
      for (int64_t index = 0; index < length; ++index) add_float(target, update, index);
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

int64_t scan_rows(const Scan& scan, const Shape& shape) {
  return count_elements({shape.begin(), shape.begin() + scan.axis}) *
         ceil_div(elements_after(shape, scan.axis), kAbreast);
}

void run_scan(const Scan& scan, const Tensor& operand, const Tensor& result, Range rows) {
  // Integers are summed without a sign, so that they wrap.
  const auto add_integers = [](uint64_t a, uint64_t b) { return static_cast<int64_t>(a + b); };
  const bool adds = scan.op == ScalarOp::Add;
  if (adds && operand.type() == DType::Float32) {
    scan_with<double, float>(std::plus(), scan.axis, operand, result, rows);
  } else if (adds && operand.type() == DType::Float64) {
    scan_with<double, double>(std::plus(), scan.axis, operand, result, rows);
  } else if (adds && operand.type() == DType::Int32) {
    scan_with<int64_t, int32_t>(add_integers, scan.axis, operand, result, rows);
  } else if (adds && operand.type() == DType::Int64) {
    scan_with<int64_t, int64_t>(add_integers, scan.axis, operand, result, rows);
  } else {
    with_wide_type(operand.type(), [&]<class Wide>() {
      scan_with<Wide, void>([&](Wide a, Wide b) { return compute(scan.op, a, b); }, scan.axis, operand, result, rows);
    });
  }
}

void run_sort(const Sort& sort, const Tensor& operand, const Tensor& result, Range rows) {
  if (operand.type() == DType::Float32) return sort_rows<float, int32_t>(sort, operand, result, rows);
  with_wide_type(operand.type(), [&]<class Wide>() { sort_rows<Wide, int64_t>(sort, operand, result, rows); });
}

}  // namespace fusewright::prim
