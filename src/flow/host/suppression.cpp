#include <cmath>

#include "base/thread_pool.h"
#include "flow/host/host_op.h"

namespace fusewright::flow {
namespace {

/// With fewer scores than this, waking other threads costs more than it saves.
constexpr int64_t kScoresWorthSharing = int64_t{1} << 14;

struct Limits {
  int64_t most_boxes;
  float most_overlap;
  std::optional<float> least_score;
  bool has_centres;
};

struct Box {
  float top;
  float left;
  float bottom;
  float right;
  float area;
};

Box read_box(const float* numbers, bool has_centre) {
  const auto [a, b, c, d] = std::array{numbers[0], numbers[1], numbers[2], numbers[3]};
  Box box = has_centre ? Box{b - d / 2, a - c / 2, b + d / 2, a + c / 2}
                       : Box{std::min(a, c), std::min(b, d), std::max(a, c), std::max(b, d)};
  box.area = (box.bottom - box.top) * (box.right - box.left);
  return box;
}

/// The boxes that were kept, laid out so that a new one is compared with a vector of them at once.
class KeptBoxes {
 public:
  void add(const Box& box) {
    const size_t lane = count_++ % kLanes;
    Group& group = lane == 0 ? groups_.emplace_back() : groups_.back();
    group.top[lane] = box.top;
    group.left[lane] = box.left;
    group.bottom[lane] = box.bottom;
    group.right[lane] = box.right;
    group.area[lane] = box.area;
  }

  /// Whether the box's intersection over union with any is more than `most`. Unused lanes intersect nothing.
  bool overlap(const Box& box, float most) const {
    return std::ranges::any_of(groups_, [&](const Group& kept) {
      int found = 0;
      for (size_t lane = 0; lane < kLanes; ++lane) {
        const float height =
            std::max(0.0F, std::min(kept.bottom[lane], box.bottom) - std::max(kept.top[lane], box.top));
        const float width = std::max(0.0F, std::min(kept.right[lane], box.right) - std::max(kept.left[lane], box.left));
        const float shared = height * width;
        found |= shared / (kept.area[lane] + box.area - shared) > most ? 1 : 0;
      }
      return found != 0;
    });
  }

 private:
  static constexpr size_t kLanes = 8;
  struct Group {
    std::array<float, kLanes> top, left, bottom, right, area;
  };
  std::vector<Group> groups_;
  size_t count_ = 0;
};

/// The boxes of one image that are kept for one class, best first.
Shape select_boxes(const float* boxes, std::span<const float> scores, const Limits& limits) {
  struct Candidate {
    float score;
    int64_t box;
  };
  std::vector<Candidate> candidates;
  for (int64_t box = 0; const float score : scores) {
    if (limits.least_score ? score > *limits.least_score : !std::isnan(score)) candidates.push_back({score, box});
    ++box;
  }
  // A heap, since mostly only the best few are looked at.
  const auto worse = [](const Candidate& a, const Candidate& b) {
    return a.score < b.score || (a.score == b.score && a.box > b.box);
  };
  std::ranges::make_heap(candidates, worse);
  KeptBoxes kept;
  Shape selected;
  for (; !candidates.empty() && std::ssize(selected) < limits.most_boxes; candidates.pop_back()) {
    std::ranges::pop_heap(candidates, worse);
    const Box box = read_box(boxes + 4 * candidates.back().box, limits.has_centres);
    if (kept.overlap(box, limits.most_overlap)) continue;
    kept.add(box);
    selected.push_back(candidates.back().box);
  }
  return selected;
}

Limits read_limits(const HostCall& call, bool has_centres) {
  Limits limits{call.has_input(2) ? call.integer(2) : 0, call.has_input(3) ? static_cast<float>(call.number(3)) : 0,
                std::nullopt, has_centres};
  if (!(limits.most_overlap >= 0) || limits.most_overlap > 1)
    fail("'iou_threshold' must be from 0 to 1, not {}", limits.most_overlap);
  if (call.has_input(4)) limits.least_score = static_cast<float>(call.number(4));
  return limits;
}

void suppress(HostCall& call, bool has_centres) {
  const Tensor& boxes = call.tensor(0);
  const Tensor& scores = call.tensor(1);
  const Shape& shape = scores.shape();
  if (boxes.type() != DType::Float32 || scores.type() != DType::Float32 || shape.size() != 3 ||
      boxes.shape() != Shape{shape[0], shape[2], 4}) {
    fail("boxes and scores must be float32[batch,boxes,4] and float32[batch,classes,boxes], but are {} and {}",
         describe(boxes), describe(scores));
  }
  const Limits limits = read_limits(call, has_centres);
  const int64_t classes = shape[1];
  const int64_t count = shape[2];
  std::vector<Shape> selected(count == 0 ? 0 : shape[0] * classes);
  Team(selected.size() > 1 && scores.elements() >= kScoresWorthSharing ? call.threads() : 1)
      .parallel_for(std::ssize(selected), [&](int64_t task, int /*member*/) {
        selected[task] = select_boxes(boxes.as<float>().data() + task / classes * count * 4,
                                      scores.as<float>().subspan(task * count, count), limits);
      });

  int64_t total = 0;
  for (const Shape& some : selected) total += std::ssize(some);
  Tensor result = call.allocate(DType::Int64, {total, 3});
  int64_t* row = result.as<int64_t>().data();
  for (int64_t task = 0; task < std::ssize(selected); ++task) {
    for (const int64_t box : selected[task])
      row = std::ranges::copy(std::array{task / classes, task % classes, box}, row).out;
  }
  call.give(0, slot_of(std::move(result), bit(0)));
}

HostFunction make_suppression(HostNode& node) {
  node.require_at_most(5, 1);
  return [has_centres = node.flag("center_point_box")](HostCall& call) { suppress(call, has_centres); };
}

constexpr auto kOps = std::to_array<HostOp>({{"NonMaxSuppression", make_suppression}});

}  // namespace

std::span<const HostOp> suppression_ops() { return kOps; }

}  // namespace fusewright::flow
