// The members of `SizeContext` that put expressions and guards into words.

#include <array>
#include <cmath>

#include "sizes/size_context.h"
#include "sizes/size_ranges.h"

namespace fusewright {
namespace {

/// Past either, a derived atom prints by number: written out, nested ones would grow without bound.
constexpr int kMostNesting = 3;
constexpr size_t kLongestAtom = 40;

std::string as_operand(const std::string& text) {
  return text.find_first_of("+-*/") == std::string::npos ? text : "(" + text + ")";
}

}  // namespace

std::vector<std::string> SizeContext::describe_guards() const {
  const SizeRanges ranges(*this);
  std::vector<std::string> lines;
  for (int number = 0; number < std::ssize(atoms_); ++number) {
    if (atoms_[number].kind != AtomKind::Symbol) continue;
    const auto [low, high] = ranges.of_atom(number);
    const auto add_bound = [&](std::string_view relation, double end) {
      // Adding zero drops the sign of a negative zero.
      if (std::isfinite(end)) lines.push_back(fmt::format("{} {} {}", describe_atom(number, 0), relation, end + 0.0));
    };
    add_bound(low == high ? "==" : ">=", low);
    if (low != high) add_bound("<=", high);
  }
  constexpr std::array kRelations{"==", "!=", ">="};
  for (const auto& [number, relation] : guards_) {
    const Polynomial& terms = expressions_[number].terms;
    if (ranges.always_holds(terms, relation)) continue;
    lines.push_back(fmt::format("{} {} 0", describe(terms), kRelations.at(static_cast<size_t>(relation))));
  }
  return lines;
}

std::string SizeContext::describe(const Polynomial& terms, int nesting) const {
  std::string text;
  for (const auto& [monomial, coefficient] : terms) {
    const bool stands_alone = coefficient == 1 && monomial.atoms.size() == 1;
    std::vector<std::string> factors;
    if (monomial.atoms.empty() || (coefficient != 1 && coefficient != -1)) {
      factors.push_back(std::to_string(coefficient));
    }
    const bool negated = factors.empty() && coefficient < 0;
    for (const int atom : monomial.atoms) {
      const std::string name = describe_atom(atom, nesting);
      factors.push_back(stands_alone || atoms_[atom].kind != AtomKind::FloorDiv ? name : as_operand(name));
    }
    if (!text.empty() && coefficient > 0) text += '+';
    text += fmt::format("{}{}", negated ? "-" : "", fmt::join(factors, "*"));
  }
  return text;
}

std::string SizeContext::describe_atom(int number, int nesting) const {
  Atom atom = atoms_[number];
  if (atom.kind == AtomKind::Symbol) return symbol_names_[atom.a.hint()];
  std::string by_number = fmt::format("{}#{}", atom.kind == AtomKind::Max ? "max" : "div", number);
  if (nesting == kMostNesting) return by_number;

  // A quotient of a quotient is one quotient.
  while (atom.divides_by_constant()) {
    const Atom& inner = atoms_[atom.a.expression()->terms.begin()->first.atoms[0]];
    int64_t divisor = 0;
    if (inner.expression != atom.a.expression()->number || !inner.divides_by_constant() ||
        __builtin_mul_overflow(atom.b.hint(), inner.b.hint(), &divisor)) {
      break;
    }
    atom.a = inner.a;
    atom.b = divisor;
  }
  const auto operand = [&](Dim dim) {
    return dim.is_static() ? to_string(dim) : describe(dim.expression()->terms, nesting + 1);
  };
  const std::string text = atom.kind == AtomKind::Max ? fmt::format("max({},{})", operand(atom.a), operand(atom.b))
                                                      : as_operand(operand(atom.a)) + "/" + as_operand(operand(atom.b));
  return text.size() <= kLongestAtom ? text : by_number;
}

}  // namespace fusewright
