#include "engines/native/gpu/libraries/library_attention.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <ranges>

#include "base/check.h"
#include "engines/native/gpu/libraries/library_api.h"

namespace fusewright::native::gpu {
namespace {

using cuda::Cudnn;
using cuda::Handle;
using cuda::Owner;
using Op = LoopNest::Op;
using prim::ScalarOp;

constexpr int64_t kVectorElements = kVectorBytes / 2;

/// What the scores are multiplied by, if nothing else is done to them but casts.
std::optional<double> find_scale(const Attention& attention) {
  const std::vector<Op>& ops = attention.nest.ops;
  double scale = 1;
  for (int index = attention.exponent; index != attention.loaded_score; index = ops[index].operands[0]) {
    const Op& op = ops[index];
    if (op.kind != Op::Kind::Map || !is_float(op.type) || size_of(op.type) == 1) return std::nullopt;
    if (op.scalar_op == ScalarOp::Cast) continue;
    const Op& other = ops[op.operands.back()];
    if (other.kind != Op::Kind::Constant || (op.scalar_op != ScalarOp::Mul && op.scalar_op != ScalarOp::Div))
      return std::nullopt;
    scale *= op.scalar_op == ScalarOp::Mul ? other.number : 1 / other.number;
  }
  return std::isnormal(static_cast<float>(scale)) && scale > 0 ? std::optional(scale) : std::nullopt;
}

/// One of the four tensors, as rows by (batch item, head, position).
struct Rows {
  DType type;
  Access rows;
  Dim positions;
  Layout features;

  bool is_fixed() const {
    const auto is_whole = [](Dim count) { return count.is_static() && count.hint() % kVectorElements == 0; };
    const auto is_regular = [&](const Run& run) {
      return run.extent.is_static() && is_whole(run.stride) && run.stride.hint() > 0;
    };
    return is_whole(rows.offset) && std::ranges::all_of(rows.layout, is_regular) && features.size() == 1 &&
           features[0].stride == 1 && is_whole(features[0].extent);
  }

  /// How many heads lie evenly apart.
  int64_t even_heads() const {
    int64_t count = 1;
    for (const Run& run : rows.layout | std::views::reverse) {
      count *= run.extent.hint();
      if (count > positions.hint()) break;
    }
    return count / positions.hint();
  }

  /// Between `count` rows that are `step` rows apart, if it is even.
  std::optional<int64_t> stride(int64_t step, int64_t count) const {
    if (count == 1) return (count_of(rows.layout) * features[0].extent).hint();
    int64_t within = 1;
    for (const Run& run : rows.layout | std::views::reverse) {
      if (step % within == 0 && within * run.extent.hint() % (step * count) == 0)
        return step / within * run.stride.hint();
      within *= run.extent.hint();
    }
    return std::nullopt;
  }
};

Rows rows_of(const Operand& operand, const Layout& positions, const Layout& features) {
  Access rows = operand.batches;
  rows.layout.insert(rows.layout.end(), positions.begin(), positions.end());
  rows.layout = coalesce(rows.layout);
  return {operand.type, rows, count_of(positions), features};
}

/// Nothing unless the epilogue is one cast.
std::optional<Rows> find_results(const LoopNest& epilogue, Dim positions) {
  const std::vector<Op>& ops = epilogue.ops;
  if (ops.size() != 3 || ops[1].kind != Op::Kind::Map || ops[1].scalar_op != ScalarOp::Cast) return std::nullopt;
  Layout runs;
  for (size_t axis = 0; epilogue.is_row_axis(axis); ++axis)
    runs.push_back({epilogue.axes[axis].extent, ops[2].strides[axis]});
  return Rows{ops[1].type,
              {ops[2].buffer, ops[2].offset, coalesce(runs)},
              positions,
              {{epilogue.columns(), ops[2].strides.back()}}};
}

/// A descriptor of cuDNN's graph API.
class Part {
 public:
  explicit Part(Cudnn::Part kind)
      : owner_(make_descriptor([&](Handle* made) { api().create_part(static_cast<int>(kind), made); },
                               api().destroy_part)) {}

  Handle get() const { return owner_.get(); }

  template <class Element, size_t count>
  Part& set_all(Cudnn::Attribute attribute, const std::array<Element, count>& elements) {
    api().set_part(get(), attribute.name, static_cast<int>(attribute.type), count,
                   static_cast<const void*>(elements.data()));
    return *this;
  }
  template <class Element>
  Part& set(Cudnn::Attribute attribute, Element element) {
    return set_all(attribute, std::array{element});
  }
  Part finish() const {
    api().finish_part(get());
    return *this;
  }
  /// Returns how many there are.
  template <class Element>
  int64_t read(Cudnn::Attribute attribute, std::span<Element> elements) const {
    int64_t count = 0;
    api().get_part(get(), attribute.name, static_cast<int>(attribute.type), std::ssize(elements), &count,
                   static_cast<void*>(elements.data()));
    return std::min(count, std::ssize(elements));
  }

 private:
  static const Cudnn& api() { return *cuda::cudnn(); }

  Owner owner_;
};

/// The tensors are numbered from one, in the order of `Cudnn::kAttentionTensors`.
constexpr std::array<int64_t, 5> kTensorNumbers{1, 2, 3, 4, 5};

class LibraryAttention final : public Kernel {
 public:
  LibraryAttention(std::shared_ptr<LibrarySession> session, PlainAttention attention)
      : session_(std::move(session)), attention_(std::move(attention)) {
    const cuda::ContextScope scope(session_->device);
    const std::scoped_lock lock(session_->mutex);
    cuda::cudnn()->set_stream(session_->handle.get(), cuda::current_stream());  // The last one may be gone.
    add_graph();
    add_plan();
    parts_.back().read<int64_t>(Cudnn::kPlanWorkspaceBytes, {&workspace_bytes_, 1});
    for (const PlainAttention::Tensor& tensor : attention_.tensors)
      (&tensor == &attention_.tensors.back() ? writes : reads).push_back({tensor.place.buffer});
    is_alone = true;
  }

  Schedule schedule(const SizeValues& /*sizes*/, const Machine& /*machine*/) const override {
    LibraryCall call{.queue = std::bind_front(&LibraryAttention::queue, this)};
    for (const PlainAttention::Tensor& tensor : attention_.tensors) call.places.push_back(tensor.place);
    return {.emit = [](Emitter&) {}, .scratch_bytes = workspace_bytes_, .call = std::move(call)};
  }

  double operations(const SizeValues& /*sizes*/) const override { return attention_.operations; }
  std::string describe(const SizeValues& /*sizes*/) const override { return "cuDNN " + attention_.description; }

 private:
  Handle keep(const Part& part) { return parts_.emplace_back(part.finish()).get(); }

  void add_graph() {
    Part operation(Cudnn::Part::Attention);
    for (size_t index = 0; index < kTensorNumbers.size(); ++index) {
      const bool is_scale = index == attention_.tensors.size();
      constexpr std::array<int64_t, 4> kOnes{1, 1, 1, 1};
      operation.set(Cudnn::kAttentionTensors[index],
                    keep(Part(Cudnn::Part::Tensor)
                             .set(Cudnn::kNumber, kTensorNumbers[index])
                             .set(Cudnn::kElement, code_of<Cudnn>(is_scale ? DType::Float32 : attention_.type))
                             .set(Cudnn::kAlignment, is_scale ? int64_t{sizeof(float)} : kVectorBytes)
                             .set(Cudnn::kIsOnHost, is_scale)
                             .set_all(Cudnn::kSizes, is_scale ? kOnes : attention_.tensors[index].sizes)
                             .set_all(Cudnn::kStrides, is_scale ? kOnes : attention_.tensors[index].strides)));
    }
    keep(Part(Cudnn::Part::Graph)
             .set(Cudnn::kGraphSession, session_->handle.get())
             .set(Cudnn::kGraphOperations, keep(operation)));
  }

  /// From the first of cuDNN's choices for the graph that it can build.
  void add_plan() {
    const Part chooser = Part(Cudnn::Part::Chooser)
                             .set(Cudnn::kChooserGraph, parts_.back().get())
                             .set(Cudnn::kChooserMode, Cudnn::kQuickChoice)
                             .finish();
    std::array<Handle, 8> choices{};
    for (Handle& choice : choices) choice = parts_.emplace_back(Cudnn::Part::Choice).get();
    for (Handle choice : std::span(choices).first(chooser.read<Handle>(Cudnn::kChoices, choices))) {
      Part& plan = parts_.emplace_back(Cudnn::Part::Plan);
      plan.set(Cudnn::kPlanSession, session_->handle.get()).set(Cudnn::kPlanChoice, choice);
      if (cuda::cudnn()->finish_part.unchecked(plan.get()) == 0) return;
    }
    fail("cuDNN has no plan for {}", attention_.description);
  }

  void queue(std::span<void* const> places, void* scratch, Handle stream) const {
    float scale = attention_.scale;
    const Part arguments =
        Part(Cudnn::Part::Arguments)
            .set_all(Cudnn::kNumbers, kTensorNumbers)
            .set_all(Cudnn::kAddresses, std::array<void*, 5>{places[0], places[1], places[2], places[3], &scale})
            .set(Cudnn::kWorkspace, scratch)
            .finish();
    const std::scoped_lock lock(session_->mutex);
    cuda::cudnn()->set_stream(session_->handle.get(), stream);
    cuda::cudnn()->execute(session_->handle.get(), parts_.back().get(), arguments.get());
  }

  std::shared_ptr<LibrarySession> session_;
  PlainAttention attention_;
  std::vector<Part> parts_;  // The last is the plan, which may refer to the others.
  int64_t workspace_bytes_ = 0;
};

}  // namespace

std::optional<PlainAttention> as_plain(const Attention& attention) {
  const Contraction& scores = attention.scores;
  const Operand& values = attention.mixing.b;
  const std::optional<double> scale = find_scale(attention);
  const std::optional<Rows> results = find_results(attention.epilogue, scores.rows);
  if (!scores.is_narrow() || attention.zeroed == Attention::Zeroed::EveryNan || !scale || !results ||
      scores.b.is_packed || values.is_packed)
    return std::nullopt;

  const std::array all{rows_of(scores.a, scores.a.lines, scores.a.depth),
                       rows_of(scores.b, scores.b.lines, scores.b.depth), rows_of(values, values.depth, values.lines),
                       *results};
  int64_t heads = scores.batches.hint();
  for (const Rows& rows : all) {
    if (rows.type != scores.word_type() || !rows.is_fixed()) return std::nullopt;
    heads = std::gcd(heads, rows.even_heads());
  }
  const int64_t items = scores.batches.hint() / heads;
  PlainAttention plain{.type = scores.word_type(),
                       .scale = static_cast<float>(*scale),
                       .operations = scores.operations({}) + attention.mixing.operations({}),
                       .description = attention.describe({})};
  for (size_t index = 0; const Rows& rows : all) {
    const int64_t positions = rows.positions.hint();
    const std::optional<int64_t> by_item = rows.stride(heads * positions, items);
    const std::optional<int64_t> by_head = rows.stride(positions, heads);
    const std::optional<int64_t> by_position = rows.stride(1, positions);
    if (!by_item || !by_head || !by_position) return std::nullopt;
    plain.tensors[index++] = {{rows.rows.buffer, rows.rows.offset.hint()},
                              {items, heads, positions, rows.features[0].extent.hint()},
                              {*by_item, *by_head, *by_position, 1}};
  }
  return plain;
}

std::unique_ptr<Kernel> make_library_attention(const std::shared_ptr<LibrarySession>& session,
                                               const PlainAttention& attention) {
  try {
    return std::make_unique<LibraryAttention>(session, attention);
  } catch (const Error&) {
    return nullptr;
  }
}

}  // namespace fusewright::native::gpu
