#include "primitives/replace_sizes.h"

#include <algorithm>

#include "base/check.h"
#include "base/overloaded.h"
#include "primitives/rebuild.h"

namespace fusewright::prim {

Program replace_sizes(const Program& program, const std::function<Dim(Dim)>& shaping,
                      const std::function<Dim(Dim)>& counting) {
  const auto replace = [](Dims& dims, const auto& by) { std::ranges::transform(dims, dims.begin(), by); };
  const auto replace_padding = [&](auto& form) {
    replace(form.before, shaping);
    replace(form.after, shaping);
  };
  const Overloaded replace_attributes{
      [&](Sizes& sizes) { replace(sizes.elements, counting); },
      [&](View& view) { replace(view.starts, counting); },
      [&](Pad& pad) { replace_padding(pad); },
      [&](Conv& conv) { replace_padding(conv); },
      [](auto&) {},
  };
  Builder builder;
  return rebuild(program, builder, [&](ValueId id, std::span<const Value> operands) {
    Instruction instruction = program[id];
    replace(instruction.shape, shaping);
    std::visit(replace_attributes, instruction.operation);
    const auto add = [&] { return builder.add(instruction.operation, operands, instruction.type, instruction.shape); };
    return instruction.origin < 0 ? add() : in_context([&] { return program.origins[instruction.origin]; }, add);
  });
}

}  // namespace fusewright::prim
