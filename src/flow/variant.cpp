#include "flow/variant.h"

#include <algorithm>
#include <set>

#include "base/check.h"
#include "precision/judged_values.h"
#include "primitives/elements.h"

namespace fusewright::flow {
namespace {

using Result = LoweredStage::Result;

std::vector<Dims> distinct_symbolic_shapes(const prim::Program& program) {
  std::vector<Dims> shapes;
  std::set<std::vector<size_t>> seen;
  for (const prim::Instruction& instruction : program.instructions) {
    // A view is exempt, since the data of a gather is repeated for every index.
    if (instruction.as<prim::View>() != nullptr || std::ranges::all_of(instruction.shape, &Dim::is_static)) continue;
    std::vector<size_t> identity(instruction.shape.size());
    std::ranges::transform(instruction.shape, identity.begin(), hash_of);
    if (seen.insert(std::move(identity)).second) shapes.push_back(instruction.shape);
  }
  return shapes;
}

Slot settle(const Result& result, const SizeValues& sizes) {
  Slot slot = result.hints;
  if (const auto* const constant = std::get_if<SharedTensor>(&result.source)) {
    slot.tensor = *constant;
  } else if (const auto* const known = std::get_if<Result::Known>(&result.source)) {
    slot.tensor = std::make_shared<const Tensor>(
        prim::tensor_of<int64_t>(known->type, sizes(known->shape), sizes(known->elements)));
  } else if (const auto* const program = std::get_if<prim::Program>(&result.source)) {
    slot.tensor = std::make_shared<const Tensor>(evaluate(*program, sizes));
  }
  return slot;
}

}  // namespace

bool Binding::fits(std::span<const Slot> slots) const {
  for (const auto& [variable, type, elements] : arguments) {
    const Tensor* const given = slots[variable].tensor.get();
    if (given == nullptr || given->type() != type.element || given->shape() != type.shape) return false;
    for (size_t index = 0; index < elements.size(); ++index) {
      if (element_number(*given, index) != elements[index]) return false;
    }
  }
  return std::ranges::none_of(variant->stage().defaults,
                              [&](int variable) { return slots[variable].tensor != nullptr; });
}

Variant::Variant(const Region& region, LoweredStage stage, Results results, const Compile& compile)
    : region_(region), stage_(std::move(stage)) {
  const size_t first = stage_.first;
  for (size_t step = first; step < stage_.end; ++step) {
    std::ranges::copy_if(region.steps()[step].last_uses, std::back_inserter(last_uses_),
                         [&](int variable) { return std::cmp_less(region.variables()[variable].producer, first); });
  }
  prim::Program program = std::exchange(stage_.program, {});
  if (results == Results::JudgedValues) add_judged_outputs(program);
  for (const prim::ValueId output : program.outputs) outputs_.push_back({program[output].type, program[output].shape});
  if (std::ranges::any_of(stage_.symbols, &Place::is_element)) unbounded_shapes_ = distinct_symbolic_shapes(program);
  if (!outputs_.empty()) compiled_ = compile(stage_, std::move(program));
  stage_.values = {};
}

void Variant::add_judged_outputs(prim::Program& program) {
  // The judged values lie behind the model's outputs, and behind integers that later stages act on.
  std::vector<prim::ValueId> kept;
  std::vector<std::optional<size_t>> model_outputs;
  if (stage_.is_whole) {
    for (size_t output = 0; output < program.outputs.size(); ++output) model_outputs.emplace_back(output);
  } else {
    kept = std::exchange(program.outputs, {});
    for (const Result& result : stage_.results) {
      const auto* const computed = std::get_if<Result::Computed>(&result.source);
      const std::optional<size_t> model_output = region_.variables()[result.variable].model_output;
      if (computed == nullptr || (!model_output && is_float(program[kept[computed->output]].type))) continue;
      program.outputs.push_back(kept[computed->output]);
      model_outputs.push_back(model_output);
    }
  }
  for (const auto& [value, output] : judged_values(program, region_.outer() != nullptr || stage_.first > 0)) {
    kept.push_back(value);
    judged_.push_back({model_outputs[output], value != program.outputs[output]});
  }
  program.outputs = std::move(kept);
}

std::optional<SizeValues> Variant::evaluate(std::span<const Slot> slots) const {
  std::vector<int64_t> symbols;
  symbols.reserve(stage_.symbols.size());
  for (const auto& [variable, is_element, index] : stage_.symbols) {
    const Tensor* const given = slots[variable].tensor.get();
    if (given == nullptr || std::cmp_greater_equal(index, is_element ? given->elements() : std::ssize(given->shape())))
      return std::nullopt;
    symbols.push_back(is_element ? element_number(*given, index) : given->shape()[index]);
    if (is_element && !is_plausible_size(symbols.back())) return std::nullopt;
  }
  return stage_.sizes->evaluate(symbols);
}

std::unique_ptr<Binding> Variant::bind(std::span<const Slot> slots) const {
  const std::optional<SizeValues> values = evaluate(slots);
  if (!values) return nullptr;
  const SizeValues& sizes = *values;

  auto binding = std::make_unique<Binding>();
  binding->variant = shared_from_this();
  for (const auto& [variable, type, shape, elements] : stage_.arguments) {
    binding->arguments.push_back({variable, {type, sizes(shape)}, elements ? sizes(*elements) : Shape()});
  }
  // No guard covers the sizes that were made static or merged before lowering; this does.
  if (!binding->fits(slots)) return nullptr;
  for (const Dims& shape : unbounded_shapes_) count_elements(sizes(shape));
  for (const Output& output : outputs_)
    binding->outputs.push_back({output.type, sizes(output.shape), compiled_.executable->device()});
  for (const Result& result : stage_.results) binding->results.push_back(settle(result, sizes));
  if (compiled_.executable) binding->plan = compiled_.executable->bind(sizes);
  return binding;
}

std::string Variant::describe_steps() const {
  if (stage_.first == stage_.end) return "of constants";
  const std::string first = region_.steps()[stage_.first].node->label();
  const std::string last = region_.steps()[stage_.end - 1].node->label();
  return first == last ? first : fmt::format("{} to {}", first, last);
}

std::string Variant::describe_argument(size_t index) const {
  const LoweredStage::Argument& argument = stage_.arguments[index];
  std::vector<std::string> axes;
  for (const Dim dim : argument.shape) axes.push_back(to_string(dim));
  return fmt::format("{}: {}[{}]", region_.variables()[argument.variable].name, name_of(argument.type),
                     fmt::join(axes, ","));
}

std::vector<std::string> Variant::describe_guards() const {
  std::set<std::string> usual;
  for (const LoweredStage::Argument& argument : stage_.arguments) {
    for (const Dim dim : argument.shape) usual.insert(fmt::format("{} >= {}", to_string(dim), kLeastSymbolicSize));
  }
  std::vector<std::string> guards = stage_.sizes->describe_guards();
  std::erase_if(guards, [&](const std::string& guard) { return usual.contains(guard); });
  return guards;
}

}  // namespace fusewright::flow
