#include "engines/xla/static_program.h"

#include <algorithm>
#include <set>

#include "base/check.h"
#include "primitives/builder.h"
#include "primitives/overloaded.h"
#include "sizes/size_context.h"

namespace fusewright::xla {
namespace {

void pin_all(Dims& dims) {
  for (Dim& dim : dims) dim = pin(dim);
}

/// The parts of size expressions that the shapes met so far decide. A length `end - start` decides neither.
class DecidedAtoms {
 public:
  void add(const Dims& shape) {
    for (const Dim dim : shape) {
      if (std::set<int> open = open_in(dim); open.size() == 1) atoms_.merge(open);
    }
  }

  void pin_decided(Dims& dims) const {
    for (Dim& dim : dims) {
      if (open_in(dim).empty()) dim = pin(dim);
    }
  }

 private:
  std::set<int> open_in(Dim dim) const {
    std::set<int> open;
    if (dim.is_static()) return open;
    for (const auto& [monomial, factor] : dim.expression()->terms) {
      std::ranges::copy_if(monomial.atoms, std::inserter(open, open.end()),
                           [this](int atom) { return !atoms_.contains(atom); });
    }
    return open;
  }

  std::set<int> atoms_;
};

}  // namespace

prim::Program with_static_shapes(const prim::Program& program) {
  DecidedAtoms decided;
  for (const prim::Instruction& instruction : program.instructions) decided.add(instruction.shape);
  const auto pin_padding = [](auto& form) {
    pin_all(form.before);
    pin_all(form.after);
  };
  const prim::Overloaded pin_attributes{
      [&](prim::Sizes& sizes) { decided.pin_decided(sizes.elements); },
      [&](prim::View& view) { decided.pin_decided(view.starts); },
      [&](prim::Pad& pad) { pin_padding(pad); },
      [&](prim::Conv& conv) { pin_padding(conv); },
      [](auto&) {},
  };
  prim::Builder builder;
  std::vector<prim::Value> rebuilt;
  const auto lookup = [&](const std::vector<prim::ValueId>& ids) {
    std::vector<prim::Value> values;
    values.reserve(ids.size());
    for (const prim::ValueId id : ids) values.push_back(rebuilt[id]);
    return values;
  };
  for (prim::Instruction instruction : program.instructions) {
    pin_all(instruction.shape);
    std::visit(pin_attributes, instruction.operation);
    const auto add = [&] {
      return builder.add(instruction.operation, lookup(instruction.operands), instruction.type, instruction.shape);
    };
    if (instruction.origin < 0) {
      rebuilt.push_back(add());
      continue;
    }
    const std::string& origin = program.origins[instruction.origin];
    builder.begin_origin(origin);
    rebuilt.push_back(in_context([&] { return origin; }, add));
  }
  return builder.finish(lookup(program.outputs));
}

}  // namespace fusewright::xla
