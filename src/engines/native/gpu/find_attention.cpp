#include "engines/native/gpu/find_attention.h"

#include <algorithm>

#include "engines/native/gpu/kernels/attention.h"
#include "engines/native/gpu/libraries/libraries.h"
#include "engines/native/loops/loop_passes.h"

namespace fusewright::native::gpu {
namespace {

using prim::ScalarOp;
using Op = LoopNest::Op;

/// An op of a nest, or none. Asking for a part that it does not have gives none.
class Node {
 public:
  Node(const LoopNest& nest, int index) : nest_(&nest), index_(index) {}

  explicit operator bool() const { return index_ >= 0; }
  bool operator==(const Node& other) const { return *this && index_ == other.index_; }
  int index() const { return index_; }
  const Op& op() const { return nest_->ops[index_]; }

  Node operand(ScalarOp of, size_t which = 0, Op::Kind kind = Op::Kind::Map) const {
    return {*nest_, *this && op().kind == kind && op().scalar_op == of ? op().operands[which] : -1};
  }
  bool is_constant(double number) const { return *this && op().kind == Op::Kind::Constant && op().number == number; }

 private:
  const LoopNest* nest_;
  int index_;
};

struct Softmax {
  int exponent;
  Attention::Zeroed zeroed = Attention::Zeroed::None;
};

std::optional<Softmax> match_softmax(Node result) {
  if (!result || !is_float(result.op().type) || is_storage_type(result.op().type) || result.op().type == DType::Float64)
    return std::nullopt;
  if (const Node wider = result.operand(ScalarOp::Cast)) return match_softmax(wider);
  if (const Node kept = result.operand(ScalarOp::Select, 2)) {
    const std::optional<Softmax> inner = match_softmax(kept);
    if (!inner || inner->zeroed != Attention::Zeroed::None || !result.operand(ScalarOp::Select, 1).is_constant(0))
      return std::nullopt;
    const Node test = result.operand(ScalarOp::Select);
    const Node opposite = test.operand(ScalarOp::Not);
    if (opposite.operand(ScalarOp::Equal) == kept && opposite.operand(ScalarOp::Equal, 1) == kept)
      return Softmax{inner->exponent, Attention::Zeroed::EveryNan};
    if (test.operand(ScalarOp::Equal).operand(ScalarOp::Max, 0, Op::Kind::Reduce).index() == inner->exponent &&
        test.operand(ScalarOp::Equal, 1).is_constant(-INFINITY))
      return Softmax{inner->exponent, Attention::Zeroed::EmptyRows};
    return std::nullopt;
  }
  const Node inverse = result.operand(ScalarOp::Mul, 1);
  const bool multiplies = inverse.operand(ScalarOp::Div).is_constant(1);
  const Node power = result.operand(multiplies ? ScalarOp::Mul : ScalarOp::Div);
  const Node sum = (multiplies ? inverse : result).operand(ScalarOp::Div, 1);
  const Node shifted = power.operand(ScalarOp::Exp);
  const Node exponent = shifted.operand(ScalarOp::Sub);
  const bool matches = sum.operand(ScalarOp::Add, 0, Op::Kind::Reduce) == power &&
                       shifted.operand(ScalarOp::Sub, 1).operand(ScalarOp::Max, 0, Op::Kind::Reduce) == exponent;
  return matches ? std::optional(Softmax{exponent.index()}) : std::nullopt;
}

/// Whether the op walks its buffer from the start, in the order of the nest.
bool is_in_order(const LoopNest& nest, const Op& op) {
  Layout runs;
  for (size_t axis = 0; axis < nest.axes.size(); ++axis) runs.push_back({nest.axes[axis].extent, op.strides[axis]});
  return op.offset == 0 && op.indexed.empty() && coalesce(runs) == dense_layout(nest.points());
}

class Finder {
 public:
  explicit Finder(const KernelGraph& graph)
      : graph_(graph), readers_(graph.buffers.size()), writers_(graph.buffers.size()) {
    for (size_t index = 0; index < graph.kernels.size(); ++index) {
      for (const runtime::Use& read : graph.kernels[index]->reads) readers_[read.buffer].push_back(index);
      for (const runtime::Use& write : graph.kernels[index]->writes) writers_[write.buffer].push_back(index);
    }
  }

  struct Found {
    Attention attention;
    std::array<size_t, 2> earlier;
  };

  std::optional<Found> ending_in(const Kernel& last) const {
    const Contraction* const mixing = last.matmul();
    const Kernel* const loop = mixing != nullptr ? private_source(mixing->a.batches.buffer) : nullptr;
    if (loop == nullptr || loop->matmul() != nullptr || loop->nest() == nullptr) return std::nullopt;
    const LoopNest& nest = *loop->nest();
    const Op& store = *std::ranges::find(nest.ops, Op::Kind::Store, &Op::kind);
    const std::optional<Softmax> softmax = match_softmax({nest, store.operands[0]});
    if (!softmax || !nest.reduces_lanes() || std::ranges::count(nest.axes, true, &LoopNest::Axis::reduced) != 1 ||
        LoopPasses(nest).facts[softmax->exponent].reductions_before > 0 || !is_in_order(nest, store) ||
        !takes_in_order(*mixing, nest)) {
      return std::nullopt;
    }
    for (const Op& load : nest.ops) {
      const Kernel* const first =
          load.kind == Op::Kind::Load && load.touches_memory() ? private_source(load.buffer) : nullptr;
      const Contraction* const scores = first != nullptr ? first->matmul() : nullptr;
      if (scores == nullptr || first->nest()->ops.size() != 2 ||
          !is_in_order(*first->nest(), first->nest()->ops.back()) || !is_in_order(nest, load) ||
          scores->batches != mixing->batches || scores->rows != mixing->rows || scores->columns != mixing->depth) {
        continue;
      }
      return Found{{*scores, nest, static_cast<int>(&load - nest.ops.data()), softmax->exponent, softmax->zeroed,
                    *mixing, *last.nest()},
                   {writers_[load.buffer][0], writers_[store.buffer][0]}};
    }
    return std::nullopt;
  }

 private:
  /// The kernel that writes nothing but this temporary, if it is read just once.
  const Kernel* private_source(BufferId buffer) const {
    if (graph_.buffers[buffer].kind != runtime::Buffer::Kind::Temporary || readers_[buffer].size() != 1 ||
        writers_[buffer].size() != 1)
      return nullptr;
    const Kernel* const writer = graph_.kernels[writers_[buffer][0]].get();
    return writer != nullptr && writer->writes.size() == 1 ? writer : nullptr;
  }

  static bool takes_in_order(const Contraction& mixing, const LoopNest& nest) {
    Layout runs = mixing.a.batches.layout;
    for (const Layout* const inner : {&mixing.a.lines, &mixing.a.depth})
      runs.insert(runs.end(), inner->begin(), inner->end());
    return mixing.a.batches.offset == 0 && mixing.depth == nest.axes.back().extent &&
           coalesce(runs) == dense_layout(nest.points());
  }

  const KernelGraph& graph_;
  // By buffer, once for each use.
  std::vector<std::vector<size_t>> readers_;
  std::vector<std::vector<size_t>> writers_;
};

}  // namespace

void fuse_attention(KernelGraph& graph, const Machine& machine, Libraries& libraries, Trace& trace) {
  const Finder finder(graph);
  for (std::unique_ptr<Kernel>& last : graph.kernels) {
    std::optional<Finder::Found> found = finder.ending_in(*last);
    if (!found) continue;
    std::unique_ptr<Kernel> fused = libraries.attention(found->attention);
    if (!fused && found->attention.suits_one_kernel(machine))
      fused = make_attention_kernel(std::move(found->attention), graph.buffers);
    if (!fused || !trace.allow_rewrite("attention", graph.label_of(*last))) continue;
    for (std::unique_ptr<Kernel>* const part :
         {&graph.kernels[found->earlier[0]], &graph.kernels[found->earlier[1]], &last}) {
      fused->origins.merge((*part)->origins);
      fused->stitched.merge((*part)->stitched);
      std::ranges::copy((*part)->stages, std::back_inserter(fused->stages));
      fused->derivation = (*part)->derivation;
      if (part == &last) fused->results = last->results;
      if ((*part)->layer && (*part)->matmul() != nullptr) fused->layers.push_back(*(*part)->layer);
      part->reset();
    }
    last = std::move(fused);
  }
  std::erase(graph.kernels, nullptr);
}

}  // namespace fusewright::native::gpu
