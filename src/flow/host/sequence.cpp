// Sequences, and optionals, which are their value or an empty slot.

#include "flow/host/rows.h"
#include "primitives/elements.h"

namespace fusewright::flow {
namespace {

/// For an op without attributes.
template <void (*kRun)(HostCall&), size_t kInputs>
HostFunction plain(HostNode& node) {
  node.require_at_most(kInputs, 1);
  return kRun;
}

Slot scalar(DType type, int64_t value) { return slot_of(prim::tensor_of<int64_t>(type, {}, {&value, 1})); }

/// The position that an input gives, from the end if it is negative, and below `limit`.
size_t position_in(const HostCall& call, size_t input, size_t limit) {
  const int64_t size = std::ssize(call.sequence(0).items());
  const int64_t given = call.has_input(input) ? call.integer(input) : static_cast<int64_t>(limit) - 1;
  const int64_t position = given < 0 ? given + size : given;
  if (position < 0 || std::cmp_greater_equal(position, limit))
    fail("position {} is out of range for a sequence of {}", given, size);
  return position;
}

void require_same_type(std::span<const SharedTensor> items, const Tensor& added) {
  if (items.empty() || items[0]->type() == added.type()) return;
  fail("a sequence of {} cannot hold {}", name_of(items[0]->type()), describe(added));
}

HostFunction make_empty(HostNode& node) {
  node.require_at_most(0, 1);
  node.ignore({"dtype"});
  return [](HostCall& call) { call.give(0, slot_of(Sequence({}), 0)); };
}

void construct(HostCall& call) {
  std::vector<SharedTensor> items;
  Bits free_axes = 0;
  for (size_t index = 0; index < call.input_count(); ++index) {
    require_same_type(items, call.tensor(index));
    items.push_back(call.input(index).tensor);
    free_axes |= call.input(index).free_axes;
  }
  call.give(0, slot_of(Sequence(std::move(items)), free_axes));
}

void insert(HostCall& call) {
  const Sequence& sequence = call.sequence(0);
  require_same_type(sequence.items(), call.tensor(1));
  const size_t position = position_in(call, 2, sequence.items().size() + 1);
  call.give(0,
            slot_of(sequence.with(position, call.input(1).tensor), call.input(0).free_axes | call.input(1).free_axes));
}

void erase(HostCall& call) {
  const Sequence& sequence = call.sequence(0);
  call.give(0, slot_of(sequence.without(position_in(call, 1, sequence.items().size())), call.input(0).free_axes));
}

void at(HostCall& call) {
  const std::span<const SharedTensor> items = call.sequence(0).items();
  if (!call.has_input(1)) fail("the position is missing");
  call.give(0, {.tensor = items[position_in(call, 1, items.size())], .free_axes = call.input(0).free_axes});
}

void length(HostCall& call) { call.give(0, scalar(DType::Int64, std::ssize(call.sequence(0).items()))); }

Shape split_sizes(const HostCall& call, int64_t total) {
  if (!call.has_input(1) || call.tensor(1).shape().empty()) {
    const int64_t size = call.has_input(1) ? call.integer(1) : 1;
    if (size < 1) fail("'split' must be positive, not {}", size);
    Shape sizes(total / size, size);
    if (total % size != 0) sizes.push_back(total % size);
    return sizes;
  }
  Shape sizes = prim::elements_of<int64_t>(call.tensor(1));
  int64_t left = total;
  const bool fit = std::ranges::all_of(sizes, [&](int64_t size) { return size >= 0 && (left -= size) >= 0; });
  if (!fit || left != 0) fail("[{}] does not split a size of {}", fmt::join(sizes, ","), total);
  return sizes;
}

HostFunction make_split(HostNode& node) {
  node.require_at_most(2, 1);
  return [given_axis = node.integer("axis", 0), keeps_axis = node.flag("keepdims", true)](HostCall& call) {
    const Tensor& x = call.tensor(0);
    const size_t axis = checked_axis(given_axis, static_cast<int>(x.shape().size()));
    // ONNX ignores "keepdims" beside a `split`, but PyTorch's unbind gives both and relies on ONNX Runtime, which does
    // not.
    const bool drops_axis =
        !keeps_axis && (!call.has_input(1) || (call.tensor(1).shape().empty() && call.integer(1) == 1));
    const Rows rows = rows_along(x, axis);
    const Shape others = without_axis(x.shape(), axis);
    std::vector<SharedTensor> items;
    int64_t start = 0;
    for (const int64_t size : split_sizes(call, rows.count)) {
      Tensor item = call.allocate(x.type(), drops_axis ? others : with_axis(others, axis, size));
      copy_rows(rows, {start, start + size}, drops_axis ? as_row(item, axis) : rows_along(item, axis), 0);
      items.push_back(std::make_shared<const Tensor>(std::move(item)));
      start += size;
    }
    const Bits free_axes = call.input(0).free_axes;
    call.give(0, slot_of(Sequence(std::move(items)), drops_axis ? without_axis(free_axes, axis) : free_axes));
  };
}

HostFunction make_concat(HostNode& node) {
  node.require_at_most(1, 1);
  return [given_axis = node.required<int64_t>("axis"), adds_axis = node.flag("new_axis")](HostCall& call) {
    const std::span<const SharedTensor> items = call.sequence(0).items();
    if (items.empty()) fail("the sequence is empty");
    const Tensor& first = *items[0];
    const size_t axis = checked_axis(given_axis, static_cast<int>(first.shape().size()) + (adds_axis ? 1 : 0));
    const auto others = [&](const Tensor& item) { return adds_axis ? item.shape() : without_axis(item.shape(), axis); };
    const auto rows_of = [&](const Tensor& item) { return adds_axis ? as_row(item, axis) : rows_along(item, axis); };
    const Shape shared = others(first);
    int64_t total = 0;
    for (const SharedTensor& item : items) {
      if (item->type() != first.type() || item->shape().size() != first.shape().size() || others(*item) != shared) {
        fail("cannot join {} and {} on axis {}", describe(first), describe(*item), axis);
      }
      total += rows_of(*item).count;
    }
    Tensor result = call.allocate(first.type(), with_axis(shared, axis, total));
    const Rows all = rows_along(result, axis);
    for (int64_t start = 0; const SharedTensor& item : items) {
      const Rows rows = rows_of(*item);
      copy_rows(rows, {0, rows.count}, all, start);
      start += rows.count;
    }
    const Bits free_axes = call.input(0).free_axes;
    call.give(0, slot_of(std::move(result), (adds_axis ? with_axis(free_axes, axis) : free_axes) | bit(axis)));
  };
}

HostFunction make_map(HostNode& node) {
  const Region& body = node.body("body", node.input_count());
  node.require_at_most(node.input_count(), body.outputs().size());
  return [&body, outputs = node.output_count()](HostCall& call) {
    const size_t count = call.sequence(0).items().size();
    for (size_t index = 1; index < call.input_count(); ++index) {
      if (!call.input(index).sequence || call.sequence(index).items().size() == count) continue;
      fail("the sequences have different lengths: {} and {}", count, call.sequence(index).items().size());
    }
    std::vector<std::vector<SharedTensor>> results(outputs);
    std::vector<Bits> free_axes(outputs);
    Frame frame(call.frame(), body);
    for (size_t item = 0; item < count; ++item) {
      for (size_t index = 0; index < call.input_count(); ++index) {
        const Slot& input = call.input(index);
        frame.input(index) =
            input.sequence ? Slot{.tensor = input.sequence->items()[item], .free_axes = input.free_axes} : input;
      }
      frame.run();
      for (size_t index = 0; index < outputs; ++index) {
        require_same_type(results[index], tensor_in(frame.output(index), "an output of the body"));
        results[index].push_back(on_device({}, frame.output(index).tensor));
        free_axes[index] |= frame.output(index).free_axes;
      }
    }
    for (size_t index = 0; index < outputs; ++index)
      call.give(index, slot_of(Sequence(std::move(results[index])), free_axes[index]));
  };
}

HostFunction make_optional(HostNode& node) {
  node.require_at_most(1, 1);
  node.ignore({"type"});
  return [](HostCall& call) { call.give(0, call.has_input(0) ? call.input(0) : Slot()); };
}

bool has_value(const HostCall& call) { return call.has_input(0) && (call.input(0).tensor || call.input(0).sequence); }

void has_element(HostCall& call) { call.give(0, scalar(DType::Bool, has_value(call) ? 1 : 0)); }

void get_element(HostCall& call) {
  if (!has_value(call)) fail("the optional is empty");
  call.give(0, call.input(0));
}

constexpr auto kOps = std::to_array<HostOp>({
    {"ConcatFromSequence", make_concat},
    {"Optional", make_optional},
    {"OptionalGetElement", plain<get_element, 1>},
    {"OptionalHasElement", plain<has_element, 1>},
    {"SequenceAt", plain<at, 2>},
    {"SequenceConstruct", plain<construct, SIZE_MAX>},
    {"SequenceEmpty", make_empty},
    {"SequenceErase", plain<erase, 2>},
    {"SequenceInsert", plain<insert, 3>},
    {"SequenceLength", plain<length, 1>},
    {"SequenceMap", make_map},
    {"SplitToSequence", make_split},
});

}  // namespace

std::span<const HostOp> sequence_ops() { return kOps; }

}  // namespace fusewright::flow
