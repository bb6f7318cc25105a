#include "primitives/operand_checks.h"

#include <algorithm>

#include "base/check.h"
#include "base/numbers.h"

namespace fusewright::prim {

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
