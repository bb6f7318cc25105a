#include "ops/recurrent.h"

#include <algorithm>

#include "ops/formulas.h"
#include "ops/recurrent_cell.h"

namespace fusewright::ops {
namespace {

/// The inputs of the ops. Every part has them first, omitting those that it does not read, and then its own.
enum Input : uint8_t { kX, kW, kR, kB, kLengths, kInitialHidden, kInitialMemory, kPeepholes, kOwn };

constexpr std::string_view kDomainPrefix = "fusewright:";
/// An attribute of the parts that serve one direction.
constexpr auto kDirectionIndex = "direction index";

enum class Direction : uint8_t { Forward, Reverse, Both };

Direction read_direction(Attributes& attributes) {
  return attributes.choice<Direction>(
      "direction",
      {{"forward", Direction::Forward}, {"reverse", Direction::Reverse}, {"bidirectional", Direction::Both}});
}

int direction_count(Attributes& attributes) { return read_direction(attributes) == Direction::Both ? 2 : 1; }
int direction_index(Call& call) { return static_cast<int>(call.required<int64_t>(kDirectionIndex)); }
bool has_memory(const Node& node) { return node.op == "LSTM"; }

RecurrentCell read_cell(Call& call) {
  return {call,
          {call.input(kR), call.optional_input(kB), call.optional_input(kPeepholes)},
          direction_index(call),
          direction_count(call)};
}

/// Turns an input or output of rank three between the node's layout and that with the batch second.
Value batch_second(Call& call, Value x) { return call.flag("layout") ? transpose(x, {1, 0, 2}) : x; }

/// Whether each batch item takes part in each step: [steps, batch, 1].
Value active_steps(Value lengths, Dim steps, Dim batch) {
  require_shape(lengths, {batch}, "'sequence_lens'");
  prim::Builder& builder = lengths.builder();
  // Looking the lengths up refuses any beyond the steps, or negative.
  const Value given = cast(lengths, DType::Int64);
  const Value checked =
      take(builder.iota(steps + 1), select(is_negative(given), given - size_like(given, steps + 1), given), 0);
  return less(along_axis(builder.iota(steps), 0, 3), along_axis(checked, 1, 3));
}

/// Gives the first state, the projected inputs and the active steps.
Outputs lower_begin(Call& call) {
  require_rank(call.input(kX), 3, "X");
  const Value x = batch_second(call, call.input(kX));
  const RecurrentCell cell = read_cell(call);
  const Value projected = cell.project(x, call.input(kW));
  const Dims shape{x.dim(1), cell.hidden_size()};
  const auto initial = [&](size_t index, std::string_view role) {
    const Value given = call.optional_input(index);
    if (!given) return broadcast_to(like(projected, 0), shape);
    require_rank(given, 3, role);
    require_shape(batch_second(call, given), joined({direction_count(call)}, shape), role);
    return element_at(widen(batch_second(call, given)), 0, direction_index(call));
  };
  const Value lengths = call.optional_input(kLengths);
  return {initial(kInitialHidden, "'initial_h'"), initial(kInitialMemory, "'initial_c'"), projected,
          lengths ? active_steps(lengths, x.dim(0), x.dim(1)) : Value()};
}

/// Takes one step of what `lower_begin` gives, and gives the next state and the step's output.
Outputs lower_step(Call& call) {
  call.ignore({"layout"});
  const RecurrentCell::State state{call.input(kOwn), call.optional_input(kOwn + 1)};
  const auto [hidden, memory] = read_cell(call).step(state, call.input(kOwn + 2));
  const Value active = call.optional_input(kOwn + 3);
  if (!active) return {hidden, memory, hidden};
  return {select(active, hidden, state.hidden), memory ? select(active, memory, state.memory) : Value(),
          select(active, hidden, like(hidden, 0))};
}

/// Takes each direction's last state and outputs, and gives the op's.
Outputs lower_end(Call& call) {
  const Value x = batch_second(call, call.input(kX));
  const Value lengths = call.optional_input(kLengths);
  const auto join = [&](size_t which, int axis, const Dims& leading) {
    if (!call.optional_input(kOwn + which)) return Value();
    std::vector<Value> parts;
    for (int direction = 0; direction < direction_count(call); ++direction) {
      const Dims shape = joined(leading, {x.dim(1), call.input(kOwn).dim(1)});
      Value part = call.input(kOwn + 3 * direction + which);
      // A Scan of no steps does not know the shape of their outputs.
      if (product(shape) == 0) part = reshape(part, shape);
      require_shape(part, shape, "a result of the steps");
      parts.push_back(unsqueeze(cast(part, x.type()), {axis}));
    }
    return concat(parts, axis);
  };
  const auto last = [&](size_t which) {
    const Value state = join(which, 0, {});
    if (!state) return state;
    // An item without any step ends in zeros, as in ONNX Runtime.
    return batch_second(call, lengths ? select(is_zero(along_axis(lengths, 1, 3)), like(state, 0), state) : state);
  };
  const Value outputs = join(2, 1, {x.dim(0)});
  return {outputs && call.flag("layout") ? transpose(outputs, {2, 0, 1, 3}) : outputs, last(0), last(1)};
}

constexpr auto kParts = std::to_array<Op>({{"begin", lower_begin}, {"step", lower_step}, {"end", lower_end}});

using Names = std::vector<std::string>;

Names without_omitted(Names names) {
  std::erase(names, "");
  return names;
}

class Expansion {
 public:
  explicit Expansion(const Node& node) : node_(node), attributes_(node) {
    const size_t most = has_memory(node) ? kOwn : kInitialMemory;
    if (node.inputs.size() > most) fail("input {} ('{}') is not expected", most, node.inputs[most]);
    if (without_omitted(node.outputs).empty()) fail("the node has no output");
  }

  std::vector<Node> nodes() {
    std::vector<Node> nodes;
    std::vector<Node> scans;
    Names results;
    for (int direction = 0; direction < direction_count(attributes_); ++direction) {
      nodes.push_back(part("begin", {kX, kW, kR, kB, kLengths, kInitialHidden, kInitialMemory, kPeepholes}, {},
                           taken("first", direction), direction));
      scans.push_back(scan(direction));
      std::ranges::copy(given("last", direction), std::back_inserter(results));
    }
    std::ranges::move(scans, std::back_inserter(nodes));
    Node& end = nodes.emplace_back(part("end", {kX, kLengths}, results, node_.outputs, 0));
    std::erase_if(end.attributes,
                  [](const auto& entry) { return entry.first != "direction" && entry.first != "layout"; });
    return nodes;
  }

 private:
  std::string input(size_t index) const { return index < node_.inputs.size() ? node_.inputs[index] : ""; }

  /// A name for a value of the expansion, or none.
  std::string value(bool exists, std::string_view stage, std::string_view role, int direction) const {
    return exists ? fmt::format("{}#{}_{}_{}", without_omitted(node_.outputs)[0], stage, role, direction) : "";
  }
  /// What a step takes, and what it gives.
  Names taken(std::string_view stage, int direction) const {
    return {value(true, stage, "hidden", direction), value(has_memory(node_), stage, "memory", direction),
            value(true, stage, "projected", direction), value(!input(kLengths).empty(), stage, "active", direction)};
  }
  Names given(std::string_view stage, int direction) const {
    return {value(true, stage, "hidden", direction), value(has_memory(node_), stage, "memory", direction),
            value(!node_.outputs[0].empty(), stage, "output", direction)};
  }

  Node part(std::string_view name, std::initializer_list<Input> read, const Names& own, Names outputs,
            int direction) const {
    Node part = node_;
    if (part.name.empty()) part.name = node_.outputs[0];
    part.domain = fmt::format("{}{}", kDomainPrefix, name);
    part.inputs = Names(kOwn);
    for (const Input index : read) part.inputs[index] = input(index);
    part.inputs.insert(part.inputs.end(), own.begin(), own.end());
    part.outputs = std::move(outputs);
    part.attributes[kDirectionIndex] = int64_t{direction};
    return part;
  }

  Node scan(int direction) {
    const Node step = part("step", {kR, kB, kPeepholes}, taken("this", direction), given("next", direction), direction);
    Graph body{.nodes = {step}};
    for (const std::string& name : without_omitted(taken("this", direction))) body.inputs.push_back({name});
    for (const std::string& name : without_omitted(step.outputs)) body.outputs.push_back({name});
    const size_t states = has_memory(node_) ? 2 : 1;
    const Shape input_directions(body.inputs.size() - states,
                                 direction == 1 || read_direction(attributes_) == Direction::Reverse ? 1 : 0);
    const Shape output_directions(body.outputs.size() - states, input_directions[0]);

    Node scan{step.name, "", "Scan", without_omitted(taken("first", direction)),
              without_omitted(given("last", direction))};
    scan.attributes = {{"body", std::make_shared<const Graph>(std::move(body))},
                       {"num_scan_inputs", int64_t{std::ssize(input_directions)}},
                       {"scan_input_directions", input_directions},
                       {"scan_output_directions", output_directions}};
    return scan;
  }

  const Node& node_;
  Attributes attributes_;
};

}  // namespace

std::vector<Node> expand_recurrent(const Node& node) {
  return node.is_one_of({"RNN", "GRU", "LSTM"}) ? Expansion(node).nodes() : std::vector<Node>();
}

const Op* find_recurrent_part(const Node& node) {
  if (!node.domain.starts_with(kDomainPrefix)) return nullptr;
  const auto* const found =
      std::ranges::find(kParts, std::string_view(node.domain).substr(kDomainPrefix.size()), &Op::name);
  return found == kParts.end() ? nullptr : found;
}

}  // namespace fusewright::ops
