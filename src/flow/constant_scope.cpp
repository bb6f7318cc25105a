#include "flow/constant_scope.h"

#include <set>

namespace fusewright::flow {

prim::Value ConstantScope::value_of(int index) {
  if (has_value(index)) return values_.at(index);
  const Region::Variable& variable = region_.variables()[index];
  if (!variable.is_constant) {
    define(index, from_frame(index));
  } else if (variable.constant != nullptr) {
    define(index, builder().literal(*variable.constant));
  } else if (variable.outer != Region::kNone) {
    if (!outer_) outer_ = std::make_unique<ConstantScope>(builder(), model(), *region_.outer());
    define(index, outer_->value_of(variable.outer));
  } else {
    lower_with_producers(variable.producer);
  }
  return values_.at(index);
}

void ConstantScope::lower_step(const Region::Step& step) {
  const std::vector<prim::Value> values = lower(*step.node);
  for (size_t index = 0; index < values.size(); ++index) {
    if (step.outputs[index] != Region::kNone) define(step.outputs[index], values[index]);
  }
}

// Without recursion: a chain may be as long as the graph.
void ConstantScope::lower_with_producers(int last) {
  std::set<int> needed{last};
  for (auto step = needed.rbegin(); step != needed.rend(); ++step) {
    for (const int input : region_.steps()[*step].inputs) {
      if (input == Region::kNone || has_value(input)) continue;
      if (const int producer = region_.variables()[input].producer; producer != Region::kNone) needed.insert(producer);
    }
  }
  for (const int step : needed) lower_step(region_.steps()[step]);
}

}  // namespace fusewright::flow
