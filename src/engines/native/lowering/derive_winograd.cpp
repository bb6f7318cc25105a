#include "engines/native/lowering/derive_winograd.h"

#include "engines/native/kernels/winograd_matrices.h"
#include "primitives/elements.h"
#include "primitives/views.h"

namespace fusewright::native {
namespace {

using prim::ValueId;
using runtime::Derivation;
using Role = Derivation::Stage::Role;

/// What a transform of both axes of a tile is to the flattened tile, as a right operand.
Tensor for_both_axes(const WinogradMatrices::Matrix& matrix) {
  const size_t rows = matrix.size();
  const size_t columns = matrix[0].size();
  std::vector<double> elements;
  for (size_t from = 0; from < columns * columns; ++from) {
    for (size_t to = 0; to < rows * rows; ++to)
      elements.push_back(matrix[to / rows][from / columns] * matrix[to % rows][from % columns]);
  }
  const Shape shape{static_cast<int64_t>(columns * columns), static_cast<int64_t>(rows * rows)};
  return prim::tensor_of<double>(DType::Float32, shape, elements);
}

struct Steps {
  ValueId input;
  ValueId products;
};

/// Appends without a `Builder`, which would fold the weights and share what the stages do not.
class Expansion {
 public:
  explicit Expansion(Derivation& derivation) : derivation_(derivation), program_(derivation.program) {}

  ValueId add(prim::Instruction instruction, AxisOrder order) {
    program_.instructions.push_back(std::move(instruction));
    derivation_.orders.push_back(std::move(order));
    return static_cast<ValueId>(program_.instructions.size()) - 1;
  }

  /// Adds all steps but the last, which takes the place of `layer`'s operation.
  Steps write_out(prim::Instruction& layer, int m) {
    origin_ = layer.origin;
    const WinogradMatrices matrices(m);
    const Dims& shape = layer.shape;
    const Dim down = ceil_div(shape[2], Dim(m));
    const Dim across = ceil_div(shape[3], Dim(m));
    const Dim count = shape[0] * down * across;

    const ValueId x = layer.operands[0];
    const ValueId tiles = tiles_of(x, layer.as<prim::Conv>()->before, m, down, across);
    const ValueId input = transposed(transformed(tiles, count, size(x, 1), matrices.input), {2, 0, 1});
    const ValueId weights =
        transposed(transformed(layer.operands[1], shape[1], size(x, 1), matrices.weights), {2, 1, 0});
    const ValueId products = step(prim::MatMul{}, {input, weights}, {size(input, 0), count, shape[1]});
    const ValueId results = transformed(transposed(products, {1, 2, 0}), count, shape[1], matrices.output);
    const ValueId by_tile = step(prim::Reshape{}, {results}, {shape[0], down, across, shape[1], m, m});
    layer.operands = {
        step(prim::Reshape{}, {transposed(by_tile, {0, 3, 1, 4, 2, 5})}, {shape[0], shape[1], down * m, across * m})};
    layer.operation = prim::identity_view(4);
    derivation_.orders[input] = derivation_.orders[products] = {1, 0, 2};
    return {input, products};
  }

 private:
  Dim size(ValueId x, int axis) const { return program_[x].shape[axis]; }

  ValueId step(prim::Operation operation, std::vector<ValueId> operands, Dims shape) {
    AxisOrder order = row_major(shape.size());
    return add({std::move(operation), std::move(operands), DType::Float32, std::move(shape), origin_},
               std::move(order));
  }

  ValueId literal(const Tensor& tensor) {
    return step(prim::Literal{{tensor}}, {}, {tensor.shape().begin(), tensor.shape().end()});
  }

  ValueId transposed(ValueId x, const AxisOrder& order) {
    prim::View view{.starts = Dims(order.size())};
    Dims shape;
    for (const int axis : order) {
      view.axes.push_back({axis, 1});
      shape.push_back(size(x, axis));
    }
    return step(std::move(view), {x}, std::move(shape));
  }

  /// By image, row and column of tiles, channel, and row and column within the tile.
  ValueId tiles_of(ValueId x, const Dims& padding, int64_t m, Dim down, Dim across) {
    const Dims shape{size(x, 0), size(x, 1), down * m + 2, across * m + 2};
    const prim::Pad pad{{0, 0, padding[0], padding[1]},
                        {0, 0, shape[2] - size(x, 2) - padding[0], shape[3] - size(x, 3) - padding[1]}};
    const ValueId padded = step(pad, {x, literal(prim::tensor_of<double>(DType::Float32, {}, {{0.0}}))}, shape);
    return step(prim::View{{{0, 1}, {2, m}, {3, m}, {1, 1}, {2, 1}, {3, 1}}, Dims(4)}, {padded},
                {shape[0], down, across, shape[1], m + 2, m + 2});
  }

  /// Takes x as `outer` by `inner` tiles, and gives each its positions on a third axis.
  ValueId transformed(ValueId x, Dim outer, Dim inner, const WinogradMatrices::Matrix& matrix) {
    const ValueId factor = literal(for_both_axes(matrix));
    const ValueId rows = step(prim::Reshape{}, {x}, {outer * inner, size(factor, 0)});
    const ValueId product = step(prim::MatMul{}, {rows, factor}, {outer * inner, size(factor, 1)});
    return step(prim::Reshape{}, {product}, {outer, inner, size(factor, 1)});
  }

  Derivation& derivation_;
  prim::Program& program_;
  int origin_ = -1;
};

void assign_stages(std::span<Derivation::Stage> stages, const WinogradStages& layer, Steps steps) {
  // Between the first two, the transformed input may be scaled.
  for (size_t index = layer.input + 1; index < layer.products; ++index) {
    if (stages[index].source == stages[layer.input].source) stages[index].source = steps.input;
    stages[index].instruction = steps.products;
  }
  stages[layer.input].instruction = steps.input;
  stages[layer.products].instruction = steps.products;
  for (const size_t index : {layer.input, layer.products, layer.output}) stages[index].role = Role::Result;
}

}  // namespace

Derivation with_winograd_steps(Derivation derivation, std::span<const WinogradStages> layers) {
  std::map<ValueId, const WinogradStages*> by_instruction;
  for (const WinogradStages& layer : layers) by_instruction[derivation.stages[layer.output].instruction] = &layer;

  Expansion expansion(derivation);
  const std::vector<AxisOrder> orders = std::exchange(derivation.orders, {});
  std::vector<ValueId> numbers;
  const auto renumber = [&](ValueId& value) { value = value < 0 ? value : numbers[value]; };
  std::vector<std::pair<const WinogradStages*, Steps>> written;
  for (prim::Instruction& instruction : std::exchange(derivation.program.instructions, {})) {
    const auto value = static_cast<ValueId>(numbers.size());
    std::ranges::for_each(instruction.operands, renumber);
    if (const auto layer = by_instruction.find(value); layer != by_instruction.end())
      written.emplace_back(layer->second, expansion.write_out(instruction, layer->second->m));
    numbers.push_back(expansion.add(std::move(instruction), orders[value]));
  }
  std::ranges::for_each(derivation.program.outputs, renumber);
  for (Derivation::Stage& stage : derivation.stages) {
    renumber(stage.instruction);
    renumber(stage.source);
  }
  for (const auto& [layer, steps] : written) assign_stages(derivation.stages, *layer, steps);
  return derivation;
}

}  // namespace fusewright::native
