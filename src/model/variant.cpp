#include "model/variant.h"

#include <algorithm>
#include <map>
#include <set>

#include "base/check.h"
#include "precision/judged_values.h"

namespace fusewright {
namespace {

/// Sizes below this change meaning (emptiness, broadcasting), so they are compiled in.
constexpr int64_t kLeastSymbolicSize = 2;

/// The sizes of all inputs, one after the other.
std::vector<int64_t> all_sizes(const Call& call) {
  std::vector<int64_t> sizes;
  for (const FedInput& input : call) {
    sizes.insert(sizes.end(), input.tensor->shape().begin(), input.tensor->shape().end());
  }
  return sizes;
}

}  // namespace

/// Partitions the axes of a call, numbered as in `all_sizes`, into classes of equal size. A class is static or shares
/// one symbol, and its first axis leads it.
class Variant::AxisClasses {
 public:
  /// Axes of one name and size start out together. That only saves passes: `bind` checks it, since names can lie.
  explicit AxisClasses(const Call& call) {
    std::map<std::pair<std::string, int64_t>, size_t> leaders;
    std::set<std::string> labels;
    for (const auto& [info, tensor] : call) {
      for (size_t i = 0; i < tensor->shape().size(); ++i) {
        const int64_t size = tensor->shape()[i];
        const TensorInfo::Axis declared = info->shape ? (*info->shape)[i] : "";
        const auto* const name = std::get_if<std::string>(&declared);
        Axis axis{axes_.size(), name == nullptr || size < kLeastSymbolicSize, fmt::format("{}[{}]", info->name, i)};
        if (!axis.is_static && !name->empty()) {
          axis.parent = leaders.try_emplace({*name, size}, axes_.size()).first->second;
          if (labels.insert(*name).second) axis.label = *name;
        }
        axes_.push_back(std::move(axis));
      }
    }
  }

  size_t leader(size_t axis) const {
    while (axes_[axis].parent != axis) axis = axes_[axis].parent;
    return axis;
  }
  bool is_static(size_t axis) const { return axes_[leader(axis)].is_static; }
  const std::string& label(size_t axis) const { return axes_[axis].label; }

  void make_static(size_t axis) { axes_[leader(axis)].is_static = true; }
  void merge(size_t a, size_t b) {
    const auto [first, second] = std::minmax({leader(a), leader(b)});
    axes_[first].is_static |= axes_[second].is_static;
    axes_[second].parent = first;
  }

 private:
  struct Axis {
    size_t parent;
    bool is_static;
    std::string label;
  };
  std::vector<Axis> axes_;
};

bool Binding::fits(const Call& call) const {
  return std::ranges::equal(inputs, call, [](const Input& bound, const FedInput& given) {
    return bound.info == given.info && bound.shape == given.tensor->shape();
  });
}

Variant::Variant(const Graph& graph, const Call& call, const LayerPrecisions& precisions, Results results,
                 Engine& engine, Trace& trace)
    : precisions_(precisions) {
  for (const FedInput& input : call) inputs_.push_back(input.info);

  // Each round that finds an equality removes a symbol, so this ends.
  AxisClasses classes(call);
  prim::Program program;
  std::vector<SizeContext::Equality> equalities;
  do {
    declare_arguments(call, classes);
    program = ops::lower(graph, arguments_);
    equalities = sizes_->equalities();
    for (const auto& [symbol, constant, other] : equalities) {
      if (constant) {
        classes.make_static(symbol_axes_[symbol]);
      } else {
        classes.merge(symbol_axes_[symbol], symbol_axes_[other]);
      }
    }
  } while (!equalities.empty());

  trace.after_pass("lower", [&] { return prim::to_string(program); });
  declare_outputs(program, results);
  executable_ = engine.compile({graph, std::move(program), precisions}, trace);
}

void Variant::declare_outputs(prim::Program& program, Results results) {
  std::vector<prim::ValueId> values;
  const auto declare = [&](prim::ValueId value, size_t output) {
    values.push_back(value);
    outputs_.push_back({program[value].type, program[value].shape, {output, value != program.outputs[output]}});
  };
  if (results == Results::JudgedValues) {
    for (const auto& [value, output] : judged_values(program)) declare(value, output);
  } else {
    for (size_t output = 0; output < program.outputs.size(); ++output) declare(program.outputs[output], output);
  }
  program.outputs = std::move(values);
}

void Variant::declare_arguments(const Call& call, const AxisClasses& classes) {
  sizes_ = std::make_unique<SizeContext>();
  symbol_axes_.clear();
  arguments_.clear();
  Dims dims;
  for (const auto& [info, tensor] : call) {
    for (const int64_t size : tensor->shape()) {
      const size_t axis = dims.size();
      if (classes.is_static(axis)) {
        dims.emplace_back(size);
      } else if (classes.leader(axis) != axis) {
        dims.push_back(dims[classes.leader(axis)]);
      } else {
        dims.push_back(sizes_->symbol(classes.label(axis), size));
        symbol_axes_.push_back(axis);
        guard_less_equal(kLeastSymbolicSize, dims.back());
      }
    }
    arguments_.push_back({info->name, tensor->type(), Dims(dims.end() - std::ssize(tensor->shape()), dims.end())});
  }
  symbol_guards_ = sizes_->describe_guards();
}

std::unique_ptr<Binding> Variant::bind(const Call& call) const {
  if (!std::ranges::equal(inputs_, call, {}, {}, &FedInput::info)) return nullptr;
  for (size_t i = 0; i < call.size(); ++i) {
    if (arguments_[i].shape.size() != call[i].tensor->shape().size()) return nullptr;
  }
  const std::vector<int64_t> given = all_sizes(call);
  std::vector<int64_t> symbols(symbol_axes_.size());
  std::ranges::transform(symbol_axes_, symbols.begin(), [&](size_t axis) { return given[axis]; });
  const std::optional<SizeValues> values = sizes_->evaluate(symbols);
  if (!values) return nullptr;

  auto binding = std::make_unique<Binding>();
  binding->variant = this;
  for (size_t i = 0; i < inputs_.size(); ++i) binding->inputs.push_back({inputs_[i], (*values)(arguments_[i].shape)});
  // No guard covers the axes that were made static or merged before lowering; this does.
  if (!binding->fits(call)) return nullptr;
  for (const Output& output : outputs_) binding->outputs.push_back({output.type, (*values)(output.shape)});
  binding->plan = executable_->bind(*values);
  return binding;
}

std::vector<std::string> Variant::describe_inputs() const {
  std::vector<std::string> lines;
  for (const auto& [name, type, shape] : arguments_) {
    std::vector<TensorInfo::Axis> axes;
    for (const Dim dim : shape) axes.emplace_back(to_string(dim));
    lines.push_back(to_string(TensorInfo{name, type, axes}));
  }
  return lines;
}

std::vector<std::string> Variant::describe_guards() const {
  std::vector<std::string> guards = sizes_->describe_guards();
  std::erase_if(guards, [this](const std::string& guard) { return std::ranges::count(symbol_guards_, guard) > 0; });
  return guards;
}

}  // namespace fusewright
