#include "sizes/size_ranges.h"

#include <algorithm>
#include <cmath>

namespace fusewright {
namespace {

using AtomKind = SizeContext::AtomKind;
using Relation = SizeContext::Relation;
using Interval = SizeRanges::Interval;

Interval exactly(int64_t value) { return {static_cast<double>(value), static_cast<double>(value)}; }

Interval operator+(Interval a, Interval b) { return {a.low + b.low, a.high + b.high}; }

Interval operator*(Interval a, Interval b) {
  const auto times = [](double x, double y) { return x == 0 || y == 0 ? 0 : x * y; };
  const auto [low, high] =
      std::minmax({times(a.low, b.low), times(a.low, b.high), times(a.high, b.low), times(a.high, b.high)});
  return {low, high};
}

Interval floored_quotient(Interval a, Interval b) {
  if (b.low > 0 && b.low == b.high) return {std::floor(a.low / b.low), std::floor(a.high / b.low)};
  return a.low >= 0 && b.low >= 0 ? Interval{0, a.high} : Interval{};
}

}  // namespace

SizeRanges::SizeRanges(const SizeContext& context) : context_(context), atoms_(context.atoms_.size()) {
  for (const auto& [number, relation] : context.guards_) {
    if (relation == Relation::NotZero) continue;
    narrow(context.expressions_[number].terms, relation == Relation::Zero ? exactly(0) : Interval{.low = 0});
  }
  derive_atoms();
}

bool SizeRanges::always_holds(const Polynomial& terms, Relation relation) const {
  const auto [low, high] = of(terms);
  if (relation == Relation::NotNegative) return low >= 0;
  return relation == Relation::Zero ? low == 0 && high == 0 : low > 0 || high < 0;
}

Interval SizeRanges::of(const Polynomial& terms) const {
  Interval sum = exactly(0);
  for (const auto& [monomial, coefficient] : terms) {
    Interval term = exactly(coefficient);
    for (const int atom : monomial.atoms) term = term * atoms_[atom];
    sum = sum + term;
  }
  return sum;
}

Interval SizeRanges::of(Dim dim) const { return dim.is_static() ? exactly(dim.hint()) : of(dim.expression()->terms); }

void SizeRanges::narrow(const Polynomial& terms, Interval allowed) {
  const auto& [monomial, coefficient] = *terms.begin();
  const auto constant = terms.find({});
  const bool has_constant = constant != terms.end();
  if (monomial.atoms.size() != 1 || terms.size() != (has_constant ? 2 : 1)) return;

  const double offset = has_constant ? static_cast<double>(constant->second) : 0;
  const auto solve = [offset, scale = static_cast<double>(coefficient)](double end) { return (end - offset) / scale; };
  const auto [least, most] = std::minmax({solve(allowed.low), solve(allowed.high)});
  const Interval bound{std::ceil(least), std::floor(most)};
  const SizeContext::Atom& atom = context_.atoms_[monomial.atoms[0]];
  if (atom.kind == AtomKind::Symbol) {
    Interval& known = atoms_[monomial.atoms[0]];
    known = {std::max(known.low, bound.low), std::min(known.high, bound.high)};
  } else if (atom.divides_by_constant()) {
    narrow(atom.a.expression()->terms, bound * of(atom.b) + Interval{0, of(atom.b).high - 1});
  }
}

void SizeRanges::derive_atoms() {
  for (size_t number = 0; number < atoms_.size(); ++number) {
    const SizeContext::Atom& atom = context_.atoms_[number];
    if (atom.kind == AtomKind::Symbol) continue;
    const Interval a = of(atom.a);
    const Interval b = of(atom.b);
    atoms_[number] = atom.kind == AtomKind::Max ? Interval{std::max(a.low, b.low), std::max(a.high, b.high)}
                                                : floored_quotient(a, b);
  }
}

}  // namespace fusewright
