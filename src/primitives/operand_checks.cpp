#include "primitives/operand_checks.h"

#include <algorithm>

#include "base/check.h"
#include "base/numbers.h"

namespace fusewright::prim {

int checked_axis(int64_t axis, int rank) {
  if (axis < -rank || axis >= rank) fail("axis {} is out of range for rank {}", axis, rank);
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

std::string describe(Value value) {
  return fmt::format("{}[{}]", name_of(value.type()), fmt::join(value.shape(), ","));
}

void require_same_type(std::string_view action, Value a, Value b) {
  if (a.type() != b.type()) fail("{} of {} and {}: the types differ", action, describe(a), describe(b));
}

void require_numbers(std::string_view action, Value x) {
  if (x.type() == DType::Bool || is_storage_type(x.type())) fail("{} is not defined for {}", action, describe(x));
}

bool guard_same_shape(const Dims& a, const Dims& b) { return std::ranges::equal(a, b, guard_equal); }

}  // namespace fusewright::prim
