#include "flow/overwriting.h"

namespace fusewright::flow {
namespace {

/// The memory of an input.
struct Stretch {
  uintptr_t begin = 0;
  uintptr_t end = 0;
  std::optional<size_t> input;  ///< Of the program.
  uintptr_t earlier_end = 0;    ///< The highest among those that begin before it.
};

Stretch stretch_of(const Tensor& tensor) {
  const auto begin = reinterpret_cast<uintptr_t>(tensor.data());
  return {begin, begin + tensor.bytes()};
}

bool is_empty(const Stretch& stretch) { return stretch.begin == stretch.end; }

std::vector<Stretch> sorted_stretches(const LoweredStage& stage, std::span<const Slot> inputs) {
  std::vector<Stretch> stretches;
  stretches.reserve(inputs.size());
  for (const Slot& input : inputs) stretches.push_back(input.tensor ? stretch_of(*input.tensor) : Stretch());
  for (size_t index = 0; index < stage.inputs.size(); ++index) {
    if (stage.inputs[index].random_node == nullptr) stretches[stage.inputs[index].variable].input = index;
  }
  std::erase_if(stretches, is_empty);
  std::ranges::sort(stretches, {}, &Stretch::begin);
  for (size_t index = 1; index < stretches.size(); ++index)
    stretches[index].earlier_end = std::max(stretches[index - 1].earlier_end, stretches[index - 1].end);
  return stretches;
}

}  // namespace

void move_off_inputs(const Binding& binding, std::span<const Slot> inputs, std::span<Tensor> outputs,
                     OutputPool& pool) {
  const std::vector<Stretch> stretches = sorted_stretches(binding.variant->stage(), inputs);
  for (size_t index = 0; index < outputs.size(); ++index) {
    const Stretch output = stretch_of(outputs[index]);
    const auto beyond = std::ranges::lower_bound(stretches, output.end, {}, &Stretch::begin);
    if (is_empty(output) || beyond == stretches.begin()) continue;
    const Stretch& last = beyond[-1];
    const bool is_safe = last.end <= output.begin || (last.begin == output.begin && last.end == output.end &&
                                                      binding.plan->can_overwrite(last.input, index));
    if (!is_safe || last.earlier_end > output.begin) outputs[index] = pool.allocate({&binding.outputs[index], 1})[0];
  }
}

}  // namespace fusewright::flow
