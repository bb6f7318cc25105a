#pragma once

#include <gmock/gmock.h>

#include <algorithm>
#include <string>
#include <vector>

#include "base/check.h"
#include "primitives/expressions.h"
#include "primitives/interpreter.h"
#include "sizes/size_context.h"

namespace fusewright::prim {

using Numbers = std::vector<double>;

template <class Wide = double>
Tensor make_tensor(DType type, Shape shape, const std::vector<Wide>& elements) {
  if (count_elements(shape) != std::ssize(elements)) internal_error("the elements do not fill the shape");
  return tensor_of<Wide>(type, std::move(shape), elements);
}

/// Small whole numbers with no short period, so that sums are exact and a misplaced element shows.
inline Numbers pattern(int64_t count) {
  Numbers numbers(count);
  for (int64_t index = 0; index < count; ++index)
    numbers[index] = static_cast<double>((index * index + 3 * index) % 101 - 50);
  return numbers;
}

inline std::vector<std::string> operation_names(const Program& program) {
  std::vector<std::string> names;
  names.reserve(program.instructions.size());
  for (const Instruction& instruction : program.instructions) names.emplace_back(name_of(instruction.operation));
  return names;
}

inline auto fails_with(const std::string& text) { return testing::ThrowsMessage<Error>(testing::HasSubstr(text)); }

/// Builds a program together with the values of its inputs.
class ProgramFixture {
 public:
  SizeContext sizes;
  Builder builder;

  Value input(const Tensor& tensor, const Dims& shape) {
    inputs_.push_back(tensor);
    return builder.input(static_cast<int>(inputs_.size()) - 1, tensor.type(), shape);
  }
  Value input(DType type, const Dims& shape, const Numbers& elements) {
    return input(make_tensor(type, hints(shape), elements), shape);
  }
  Value floats(const Dims& shape, const Numbers& elements) { return input(DType::Float32, shape, elements); }
  Value floats(const Dims& shape) { return floats(shape, pattern(product(shape).hint())); }
  Value constant(DType type, Shape shape, const Numbers& elements) {
    return builder.literal({make_tensor(type, std::move(shape), elements)});
  }
  Value indices(const Numbers& elements) { return constant(DType::Int64, {std::ssize(elements)}, elements); }

  Program program_of(Value output) { return builder.finish({&output, 1}); }
  std::vector<std::string> operations(Value output) { return operation_names(program_of(output)); }

  std::vector<Tensor> run(const Program& program, int threads = 1) const {
    std::vector<const void*> inputs(inputs_.size());
    std::ranges::transform(inputs_, inputs.begin(), &Tensor::data);
    std::vector<Tensor> results;
    std::vector<void*> outputs;
    outputs.reserve(program.outputs.size());
    for (const ValueId id : program.outputs) {
      outputs.push_back(results.emplace_back(program[id].type, hints(program[id].shape)).data());
    }
    Team team(threads);
    interpret(program, &Dim::hint, inputs, outputs, team);
    return results;
  }
  template <class Wide = double>
  std::vector<Wide> result(Value output, int threads = 1) {
    return elements_of<Wide>(run(program_of(output), threads).front());
  }

  /// Whether the guards let the symbols take these values.
  bool accepts(const Shape& symbols) const { return sizes.evaluate(symbols).has_value(); }

 private:
  std::vector<Tensor> inputs_;
};

}  // namespace fusewright::prim
