#include "engines/xla/stablehlo/module.h"

#include <algorithm>
#include <ranges>

#include "engines/xla/element_types.h"
#include "engines/xla/stablehlo/contractions.h"
#include "engines/xla/stablehlo/elementwise.h"
#include "engines/xla/stablehlo/indexing.h"
#include "primitives/constant_folding.h"
#include "primitives/interpreter.h"

namespace fusewright::xla {
namespace {

using prim::Instruction;
using prim::ScalarOp;
using prim::ValueId;

/// A smaller output is copied in less time than a buffer is made for it.
constexpr size_t kLeastDonatedBytes = size_t{32} << 10;

bool rounds_to_whole(const Instruction& instruction, ScalarOp op) {
  return op == ScalarOp::Floor || op == ScalarOp::Ceil || op == ScalarOp::Round ||
         (op == ScalarOp::Cast && !is_float(instruction.type));
}

/// For each value, whether it is on its way to being rounded to a whole number, with no division in between.
std::vector<bool> find_rounded(const prim::Program& program) {
  std::vector<bool> rounded(program.instructions.size());
  for (auto id = static_cast<ValueId>(rounded.size()); id-- > 0;) {
    const Instruction& instruction = program[id];
    const auto* const map = instruction.as<prim::Map>();
    const bool passes_on = instruction.only_rearranges() || (map != nullptr && map->op != ScalarOp::Div);
    if (!(rounded[id] && passes_on) && (map == nullptr || !rounds_to_whole(instruction, map->op))) continue;
    for (const ValueId operand : instruction.operands) rounded[operand] = true;
  }
  return rounded;
}

/// How a layer's operands are rounded.
struct Rounding {
  DType input = DType::Float32;
  DType weights = DType::Float32;
  Products products = Products::Exact;
};

Rounding rounding_of(Precision precision, Device device) {
  using enum DType;
  if (precision == Precision::BFloat16) return {BFloat16, BFloat16, Products::Fast};
  if (precision == Precision::BFloat16Weights) return {Float32, BFloat16};
  if (precision == Precision::Float16)
    return device.is_cpu() ? Rounding{Float32, Float16} : Rounding{Float16, Float16, Products::Fast};
  return {.products = precision == Precision::TensorFloat32 ? Products::Fast : Products::Exact};
}

class Translator {
 public:
  Translator(const prim::Program& program, const LayerPrecisions& precisions, Device device)
      : program_(program),
        precisions_(precisions),
        device_(device),
        gets_rounded_(find_rounded(program)),
        values_(program.instructions.size()) {}

  Module run() {
    // Constants and views wait until something reads them, which may want them in another form.
    for (ValueId id = 0; id < std::ssize(values_); ++id) {
      if (program_[id].as<prim::View>() == nullptr && !is_constant(id)) value(id);
    }
    Values results;
    for (size_t index = 0; index < program_.outputs.size(); ++index) {
      const ValueId id = program_.outputs[index];
      const Port port{index, program_[id].type, hints(program_[id].shape)};
      if (count_elements(port.shape) == 0) continue;
      module_.outputs.push_back(port);
      results.push_back(rounded(id));
    }
    if (device_.is_cpu()) donate_outputs();
    if (!witnesses_.empty()) results.push_back(concatenate(witnesses_, 0));
    module_.text = function_.finish(results);
    return std::move(module_);
  }

 private:
  void donate_outputs() {
    for (size_t result = 0; result < module_.outputs.size(); ++result) {
      const Port& port = module_.outputs[result];
      if (count_elements(port.shape) * size_of(port.type) < kLeastDonatedBytes) continue;
      function_.parameter(port.type, port.shape, result);
      module_.donated.push_back(port);
    }
  }

  Value size(Dim dim) {
    if (dim.is_static()) return constant(function_, prim::tensor_of<int64_t>(DType::Int64, {}, hints({dim})));
    module_.sizes.emplace_back(module_.parameter_count(), dim);
    return function_.parameter(DType::Int64, {});
  }

  /// In its working type.
  Value value(ValueId id) {
    if (values_[id].function != nullptr) return values_[id];
    const Value result = std::visit([&](const auto& form) { return write(form, id); }, program_[id].operation);
    return values_[id] = convert(result, working_type(program_[id].type));
  }
  Value rounded(ValueId id) { return convert(value(id), program_[id].type); }

  /// What a view reads, or else the value itself.
  ValueId source_of(ValueId id) const { return program_[id].as<prim::View>() != nullptr ? operand(id, 0) : id; }

  Viewed viewed(ValueId id) { return viewed(id, value(source_of(id))); }

  Viewed viewed(ValueId id, const Value& source) {
    const auto* const view = program_[id].as<prim::View>();
    if (view == nullptr) return Viewed::whole(source);
    const Viewed x{source, *view, shape(id)};
    return prim::is_static(program_[id]) ? x : with_static_starts(x, [this](Dim dim) { return size(dim); });
  }

  Values operands(ValueId id) {
    Values values;
    const bool is_step = prim::is_step_function(program_[id]);
    for (const ValueId operand : program_[id].operands)
      values.push_back(is_step ? convert(rounded(operand), working_type(program_[operand].type)) : value(operand));
    return values;
  }
  ValueId operand(ValueId id, size_t index) const { return program_[id].operands[index]; }
  Shape shape(ValueId id) const { return hints(program_[id].shape); }
  std::string origin(ValueId id) const { return program_[id].origin < 0 ? "" : program_.origins[program_[id].origin]; }

  /// Whether it is a literal, perhaps rearranged, and no larger than that.
  bool is_constant(ValueId id) const {
    while (program_[id].only_rearranges() && prim::is_static(program_[id]) &&
           count_elements(shape(id)) <= count_elements(shape(operand(id, 0))))
      id = operand(id, 0);
    return program_[id].as<prim::Literal>() != nullptr;
  }

  Weight evaluate_constant(ValueId id) const {
    const Instruction& instruction = program_[id];
    if (const auto* const literal = instruction.as<prim::Literal>())
      return {literal->value, prim::Array(literal->value.tensor), instruction.type};
    Weight weight = evaluate_constant(operand(id, 0));
    const std::byte* const first = weight.elements.address(0);
    Team alone(1);
    weight.elements = prim::evaluate(instruction, {&weight.elements, 1}, weight.type, &Dim::hint, alone);
    if (instruction.as<prim::Reshape>() != nullptr && weight.elements.address(0) != first)
      weight.source = {weight.elements.dense(weight.type, shape(id), alone)};
    return weight;
  }

  /// All but a single number is a parameter. Variants can then share it, and it escapes StableHLO's constant folding,
  /// which in some versions compares tensors wrongly.
  Value pass(Weight weight) {
    const Shape shape = weight.elements.shape();
    if (count_elements(shape) == 1) {
      Team alone(1);
      return constant(function_, weight.elements.dense(weight.type, shape, alone));
    }
    const DType type = weight.type;
    module_.weights.emplace_back(module_.parameter_count(), std::move(weight));
    return function_.parameter(type, shape);
  }

  /// With its axes in this order. A constant is transposed and rounded once, and not in each run.
  Value prepared(ValueId id, const Axes& order, DType type) {
    if (!is_constant(id)) return convert(transpose(value(id), order), type);
    const auto [known, is_new] = prepared_.try_emplace({id, order, type});
    if (!is_new) return known->second;
    Weight weight = evaluate_constant(id);
    std::vector<prim::Array::Axis> axes;
    for (const int64_t axis : order) axes.push_back(weight.elements.axes()[axis]);
    return known->second = pass({weight.source, weight.elements.restrided(0, axes), type});
  }

  /// A matmul's operand, stored as one type and multiplied as another.
  Viewed factor(ValueId id, DType stored, DType type) {
    const ValueId source = source_of(id);
    const Axes order = axis_range<int64_t>(0, std::ssize(program_[source].shape));
    return viewed(id, convert(stored == program_[id].type ? value(source) : prepared(source, order, stored), type));
  }

  /// Records the contraction, and the layer that it is part of.
  Rounding add_layer(ValueId id, int64_t depth) {
    const double operations = 2.0 * static_cast<double>(count_elements(shape(id))) * static_cast<double>(depth);
    module_.operations += operations;
    const DType type = program_[id].type;
    if (type != DType::Float32 || program_[id].origin < 0) return {type, type};
    const bool has_weights = is_constant(source_of(operand(id, 1)));
    const Precision asked = precisions_.of(origin(id));
    const Rounding rounding = rounding_of(asked, device_);
    const std::vector<Precision> offered = lower_precisions(device_);
    const bool is_lowered =
        std::ranges::find(offered, asked) != offered.end() && (has_weights || rounding.input == rounding.weights);
    Module::Layer& layer = module_.layers[origin(id)];
    layer.operations += operations;
    if (!is_lowered) return {};
    layer.precision = asked;
    return rounding;
  }

  /// Counted from the start, and checked by each run unless they are constants in range.
  Viewed indices(ValueId id, ValueId user, int64_t size) {
    Viewed index = viewed(id);
    int64_t lowest = INT64_MIN;
    int64_t highest = INT64_MAX;
    if (const auto* const literal = program_[source_of(id)].as<prim::Literal>()) {
      const auto range = std::ranges::minmax(prim::elements_of<int64_t>(literal->value.tensor));
      lowest = range.min;
      highest = range.max;
    }
    if (lowest < -size || highest >= size) {
      witnesses_.push_back(witness_of(index.only(index.varying_axes()), size));
      module_.checks.push_back({origin(user), size});
    }
    if (lowest < 0) index.source = from_start(index.source, size);
    return index;
  }

  Value write(const prim::Input& input, ValueId id) {
    module_.inputs.push_back(
        {module_.parameter_count(), {static_cast<size_t>(input.index), program_[id].type, shape(id)}});
    return function_.parameter(program_[id].type, shape(id));
  }
  Value write(const prim::Literal&, ValueId id) { return pass(evaluate_constant(id)); }
  Value write(const prim::Sizes& form, ValueId id) {
    Values elements;
    for (const Dim dim : form.elements) elements.push_back(reshape(size(dim), {1}));
    return reshape(concatenate(elements, 0), shape(id));
  }
  Value write(const prim::Iota&, ValueId id) { return iota(function_, DType::Int64, shape(id), 0); }
  Value write(const prim::View&, ValueId id) { return viewed(id).value(); }
  Value write(const prim::Reshape&, ValueId id) {
    return is_constant(id) ? pass(evaluate_constant(id)) : reshape(value(operand(id, 0)), shape(id));
  }

  Value write(const prim::Map& form, ValueId id) {
    const DType type = program_[id].type;
    if (form.op == ScalarOp::Bitcast) return bitcast(rounded(operand(id, 0)), type);
    const Values values = operands(id);
    if (form.op == ScalarOp::Cast) return cast(values[0], type);
    // XLA's quotient may be off in its last bit, which rounding would turn into a whole step.
    if (form.op == ScalarOp::Div && gets_rounded_[id] && working_type(type) == DType::Float32)
      return map(form.op, {convert(values[0], DType::Float64), convert(values[1], DType::Float64)});
    return map(form.op, values);
  }

  Value write(const prim::Reduce& form, ValueId id) { return reduce(form, viewed(operand(id, 0))); }
  Value write(const prim::Scan& form, ValueId id) { return scan(form, value(operand(id, 0))); }
  Value write(const prim::Sort& form, ValueId id) { return sort(form, operands(id)[0], shape(id)); }
  Value write(const prim::Concat& form, ValueId id) { return concatenate(operands(id), form.axis); }
  Value write(const prim::Dequantize& form, ValueId id) { return dequantize(form, operands(id), shape(id)); }

  Value write(const prim::Pad& form, ValueId id) {
    const Values values = operands(id);
    return function_.add(
        "pad", values, values[0].type, shape(id),
        fmt::format("edge_padding_low = {}, edge_padding_high = {}, interior_padding = {}",
                    array_of(hints(form.before)), array_of(hints(form.after)), array_of(Shape(form.before.size(), 0))));
  }

  Value write(const prim::Gather&, ValueId id) {
    const Viewed data = viewed(operand(id, 0));
    std::vector<Viewed> all;
    for (size_t axis = program_[id].shape.size(); axis < data.shape.size(); ++axis)
      all.push_back(indices(operand(id, all.size() + 1), id, data.shape[axis]));
    return gather(data, all);
  }

  Value write(const prim::Scatter& form, ValueId id) {
    const Value data = value(operand(id, 0));
    Values all;
    for (size_t axis = 0; axis + 2 < program_[id].operands.size(); ++axis)
      all.push_back(indices(operand(id, axis + 2), id, data.shape[axis]).value());
    return scatter(form, data, value(operand(id, 1)), all);
  }

  Value write(const prim::MatMul&, ValueId id) {
    const auto [input, weights, products] = add_layer(id, shape(operand(id, 0)).back());
    const Viewed left = factor(operand(id, 0), input, input);
    return matmul(left, factor(operand(id, 1), weights, input), products);
  }

  Value write(const prim::Conv& form, ValueId id) {
    const Shape filters = shape(operand(id, 1));
    const auto [input, weights, products] = add_layer(id, count_elements(filters) / filters.front());
    const Value x = convert(value(operand(id, 0)), input);
    const Value ordered = convert(prepared(operand(id, 1), filter_order(x.rank(), device_), weights), input);
    return convolution(form, x, ordered, shape(id), products, device_);
  }

  const prim::Program& program_;
  const LayerPrecisions& precisions_;
  Device device_;
  std::vector<bool> gets_rounded_;
  Function function_{device_};
  Values values_;
  std::map<std::tuple<ValueId, Axes, DType>, Value> prepared_;
  Values witnesses_;
  Module module_;
};

}  // namespace

std::vector<Precision> lower_precisions(Device device) {
  if (device.is_cpu()) return {Precision::BFloat16, Precision::Float16, Precision::BFloat16Weights};
  return {Precision::TensorFloat32, Precision::BFloat16, Precision::Float16};
}

Module translate(const prim::Program& program, const LayerPrecisions& precisions, Device device) {
  return Translator(program, precisions, device).run();
}

}  // namespace fusewright::xla
