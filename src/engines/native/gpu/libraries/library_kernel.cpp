#include "engines/native/gpu/libraries/library_kernel.h"

#include <algorithm>

#include "base/check.h"
#include "engines/native/gpu/kernels/loops.h"

namespace fusewright::native::gpu {
namespace {

using Op = LoopNest::Op;
using prim::ScalarOp;

/// Of the nest's points in order.
Dims dense_strides(const LoopNest& nest) {
  Dims strides(nest.axes.size(), 1);
  for (size_t axis = strides.size() - 1; axis > 0; --axis) strides[axis - 1] = strides[axis] * nest.axes[axis].extent;
  return strides;
}

/// The steps with which an epilogue starts, as far as libraries have them and nothing else needs their operands.
struct Chain {
  Chain(const LoopNest& nest, DType word_type) {
    const std::vector<std::vector<int>> users = find_users(nest);
    auto last = static_cast<int>(std::ranges::find(nest.ops, Op::Kind::Tile, &Op::kind) - nest.ops.begin());
    while (users[last].size() == 1 && take(nest, nest.ops[users[last][0]], last, word_type)) last = users[last][0];
    const Op* const next = users[last].size() == 1 ? &nest.ops[users[last][0]] : nullptr;
    if (next != nullptr && next->kind == Op::Kind::Store && next->strides == dense_strides(nest) &&
        std::ranges::count(nest.ops, Op::Kind::Store, &Op::kind) == 1) {
      store = next;
    }
  }

  const Op* bias = nullptr;
  bool rectifies = false;
  /// Whether it casts to the operands' 16-bit type.
  bool narrows = false;
  /// Null unless the chain is the whole epilogue, and its results are dense.
  const Op* store = nullptr;

 private:
  /// Leaves out users that lead to no store.
  static std::vector<std::vector<int>> find_users(const LoopNest& nest) {
    std::vector<std::vector<int>> users(nest.ops.size());
    for (auto index = static_cast<int>(nest.ops.size()); index-- > 0;) {
      if (nest.ops[index].kind != Op::Kind::Store && users[index].empty()) continue;
      for (const int operand : nest.ops[index].operands) users[operand].push_back(index);
    }
    return users;
  }

  bool take(const LoopNest& nest, const Op& op, int last, DType word_type) {
    if (op.kind != Op::Kind::Map) return false;
    if (op.scalar_op == ScalarOp::Cast && op.type == word_type && word_type != DType::Float32) return narrows = true;
    if (op.operands.size() != 2 || rectifies) return false;
    const Op& other = nest.ops[op.operands[op.operands[0] == last ? 1 : 0]];
    if (op.scalar_op == ScalarOp::Max) return rectifies = other.kind == Op::Kind::Constant && other.number == 0;
    Dims along_columns(nest.axes.size());
    along_columns.back() = 1;
    if (op.scalar_op != ScalarOp::Add || bias != nullptr || !other.touches_memory() || !other.indexed.empty() ||
        other.strides != along_columns) {
      return false;
    }
    bias = &other;
    return true;
  }
};

Op access(Op::Kind kind, const Strided& x, Dims strides, std::vector<int> operands = {}) {
  return {.kind = kind,
          .type = x.type,
          .operands = std::move(operands),
          .buffer = x.buffer,
          .offset = x.offset,
          .strides = std::move(strides)};
}

/// The epilogue as a loop of its own, which reads the sums.
LoopNest reading(const Strided& sums, LoopNest nest) {
  for (Op& op : nest.ops) {
    for (int& operand : op.operands) ++operand;
    if (op.kind == Op::Kind::Tile) op = {Op::Kind::Map, DType::Float32, {0}, ScalarOp::Cast};
  }
  nest.ops.insert(nest.ops.begin(), access(Op::Kind::Load, sums, dense_strides(nest)));
  return nest;
}

LoopNest converting(Op bias, const Strided& to) {
  bias.strides = {1};
  return {{{to.shape[0]}},
          {std::move(bias), {Op::Kind::Map, to.type, {0}, ScalarOp::Cast}, access(Op::Kind::Store, to, {1}, {1})}};
}

/// Set aside before the epilogue is known. Those that no kernel uses take no memory.
struct Spares {
  Strided wide_sums;
  Strided narrow_sums;
  Strided narrow_bias;
};

/// A library's call, with at most one loop before or after it.
class LibraryKernel final : public Kernel {
 public:
  LibraryKernel(LibraryLayer layer, const LoopNest& epilogue, const Spares& spares,
                std::span<const runtime::Buffer> buffers)
      : layer_(std::move(layer)),
        epilogue_(epilogue),
        own_(make_contraction_kernel(layer_.contraction, epilogue, buffers)) {
    const Chain chain(epilogue, layer_.contraction.word_type());
    const Strided& sums = chain.narrows ? spares.narrow_sums : spares.wide_sums;
    result_.type = sums.type;
    add_place(layer_.a.buffer, layer_.a.offset, reads);
    add_place(layer_.b.buffer, layer_.b.offset, reads);
    if (chain.store == nullptr || (!layer_.takes_epilogues && (chain.bias != nullptr || chain.rectifies))) {
      add_place(sums.buffer, 0, writes);
      add_loop(reading(sums, epilogue), buffers);
    } else {
      add_place(chain.store->buffer, chain.store->offset, writes);
      result_.rectifies = chain.rectifies;
      if (chain.bias != nullptr) add_bias(*chain.bias, spares.narrow_bias, buffers);
    }
    is_alone = true;
  }

  Schedule schedule(const SizeValues& sizes, const Machine& machine) const override {
    Schedule schedule = loop_ ? loop_->schedule(sizes, machine) : Schedule{.emit = [](Emitter&) {}};
    if (add_call(sizes, schedule)) return schedule;
    schedule = own_->schedule(sizes, machine);
    schedule.key += " instead";
    return schedule;
  }

  double operations(const SizeValues& sizes) const override { return layer_.contraction.operations(sizes); }
  std::string describe(const SizeValues& sizes) const override {
    if (Schedule trial; !add_call(sizes, trial)) return own_->describe(sizes);
    return fmt::format("{} {}{}", layer_.library, layer_.contraction.describe(sizes, epilogue_),
                       loop_ && !result_.has_bias ? " in a loop" : "");
  }
  // So that attention is still found.
  const LoopNest* nest() const override { return own_->nest(); }
  const Contraction* matmul() const override { return own_->matmul(); }

 private:
  /// False if the library refuses.
  bool add_call(const SizeValues& sizes, Schedule& schedule) const {
    LibraryCall& call = schedule.call.emplace(LibraryCall{.follows_grid = result_.has_bias});
    for (const Access& place : places_) call.places.push_back({place.buffer, sizes(place.offset)});
    try {
      layer_.prepare(sizes, result_, schedule);
      return true;
    } catch (const Error&) {
      return false;
    }
  }

  void add_place(BufferId buffer, Dim offset, std::vector<runtime::Use>& uses) {
    places_.push_back({buffer, offset});
    uses.push_back({buffer});
  }

  void add_loop(LoopNest nest, std::span<const runtime::Buffer> buffers) {
    record_uses(nest, buffers, *this);
    loop_ = make_loop_kernel(std::move(nest), buffers);
  }

  /// The bias of a 16-bit layer was widened from that type, unless the model mixes types.
  void add_bias(const Op& bias, const Strided& narrow, std::span<const runtime::Buffer> buffers) {
    result_.has_bias = true;
    if (bias.type == result_.type) {
      add_place(bias.buffer, bias.offset, reads);
    } else {
      add_place(narrow.buffer, 0, writes);
      add_loop(converting(bias, narrow), buffers);
    }
  }

  LibraryLayer layer_;
  LoopNest epilogue_;
  std::unique_ptr<Kernel> own_;  // It uses no other buffers.
  LibraryResult result_{};
  std::vector<Access> places_;
  std::unique_ptr<Kernel> loop_;
};

}  // namespace

Strided add_library_kernel(StageBuilder& builder, LibraryLayer layer, const Dims& shape, const AxisOrder& order) {
  const DType word_type = layer.contraction.word_type();
  const Dim columns = layer.contraction.columns;
  const Spares spares{builder.temporary(DType::Float32, shape, order), builder.temporary(word_type, shape, order),
                      builder.temporary(word_type, {columns}, {0})};
  Strided result = builder.temporary(DType::Float32, shape, order);
  const std::vector reads{layer.a.buffer, layer.b.buffer};
  builder.add_tiles(result, order, columns, reads,
                    [layer = std::move(layer), spares, word_type](
                        const LoopNest& epilogue, std::span<const runtime::Buffer> buffers) -> std::unique_ptr<Kernel> {
                      if (layer.contraction.is_narrow() && !layer.widens && !Chain(epilogue, word_type).narrows)
                        return make_contraction_kernel(layer.contraction, epilogue, buffers);
                      return std::make_unique<LibraryKernel>(layer, epilogue, spares, buffers);
                    });
  return result;
}

}  // namespace fusewright::native::gpu
