#include "sizes/size_context.h"

#include <algorithm>

namespace fusewright {
namespace {

int64_t evaluate_terms(const Polynomial& terms, std::span<const int64_t> atoms) {
  uint64_t sum = 0;
  for (const auto& [monomial, coefficient] : terms) {
    auto term = static_cast<uint64_t>(coefficient);
    for (const int atom : monomial.atoms) term *= static_cast<uint64_t>(atoms[atom]);
    sum += term;
  }
  return static_cast<int64_t>(sum);
}

int64_t apply(SizeContext::AtomKind kind, int64_t a, int64_t b) {
  return kind == SizeContext::AtomKind::Max ? std::max(a, b) : floored_quotient(a, b);
}

bool holds(SizeContext::Relation relation, int64_t value) {
  if (relation == SizeContext::Relation::NotNegative) return value >= 0;
  return (value == 0) == (relation == SizeContext::Relation::Zero);
}

}  // namespace

int64_t floored_quotient(int64_t a, int64_t b) {
  if (b == 0) return 0;
  if (b == -1) return static_cast<int64_t>(-static_cast<uint64_t>(a));
  return a / b - static_cast<int64_t>(a % b != 0 && (a < 0) != (b < 0));
}

Shape SizeValues::operator()(const Dims& dims) const {
  Shape shape(dims.size());
  std::ranges::transform(dims, shape.begin(), [this](Dim dim) { return (*this)(dim); });
  return shape;
}

Dim SizeContext::symbol(std::string name, int64_t value) {
  symbol_names_.push_back(std::move(name));
  return add_atom(AtomKind::Symbol, std::ssize(symbol_names_) - 1, 0, value);
}

Dim SizeContext::add_atom(AtomKind kind, Dim a, Dim b, int64_t value) {
  atoms_.push_back({kind, a, b, expressions_.size()});
  atom_values_.push_back(value);
  return intern({{Monomial{{static_cast<int>(atoms_.size()) - 1}}, 1}});
}

Dim SizeContext::atom(AtomKind kind, Dim a, Dim b) {
  const int64_t value = apply(kind, a.hint(), b.hint());
  for (const Atom& known : atoms_) {
    if (known.kind == kind && known.a == a && known.b == b) return {value, &expressions_[known.expression]};
  }
  return add_atom(kind, a, b, value);
}

size_t SizeContext::QuestionHash::operator()(const Question& question) const noexcept {
  constexpr size_t kPrime = 1'000'003;
  return (hash_of(question.a) * kPrime + hash_of(question.b)) * kPrime + static_cast<size_t>(question.operation);
}

std::optional<Dim> SizeContext::remembered(Operation operation, Dim a, Dim b,
                                           std::optional<Dim> (*compute)(SizeContext&, Dim, Dim)) {
  const Question question{operation, a, b};
  if (const auto known = answers_.find(question); known != answers_.end()) return known->second;
  return answers_[question] = compute(*this, a, b);
}

Dim SizeContext::intern(Polynomial terms) {
  std::erase_if(terms, [](const auto& term) { return term.second == 0; });
  const int64_t value = evaluate_terms(terms, atom_values_);
  if (terms.empty() || terms.begin()->first.atoms.empty()) return value;
  const auto [entry, added] = numbers_.try_emplace(terms, expressions_.size());
  if (added) expressions_.push_back({this, entry->second, std::move(terms)});
  return {value, &expressions_[entry->second]};
}

void SizeContext::guard(Dim dim, Relation relation) { guards_.emplace(dim.expression()->number, relation); }

std::optional<SizeValues> SizeContext::evaluate(std::span<const int64_t> symbols) const {
  SizeValues sizes;
  sizes.values_.reserve(expressions_.size());
  std::vector<int64_t> atoms;
  atoms.reserve(atoms_.size());
  for (const SizeExpression& expression : expressions_) {
    if (atoms.size() < atoms_.size() && atoms_[atoms.size()].expression == expression.number) {
      const Atom& next = atoms_[atoms.size()];
      atoms.push_back(next.kind == AtomKind::Symbol ? symbols[next.a.hint()]
                                                    : apply(next.kind, sizes(next.a), sizes(next.b)));
    }
    sizes.values_.push_back(evaluate_terms(expression.terms, atoms));
  }
  for (const auto& [number, relation] : guards_) {
    if (!holds(relation, sizes.values_[number])) return std::nullopt;
  }
  return sizes;
}

std::vector<SizeContext::Equality> SizeContext::equalities() const {
  const auto symbol_of = [this](const Monomial& monomial) {
    const bool plain = monomial.atoms.size() == 1 && atoms_[monomial.atoms[0]].kind == AtomKind::Symbol;
    return plain ? static_cast<int>(atoms_[monomial.atoms[0]].a.hint()) : -1;
  };
  std::vector<Equality> found;
  for (const auto& [number, relation] : guards_) {
    const Polynomial& terms = expressions_[number].terms;
    if (relation != Relation::Zero || terms.size() > 2) continue;
    const auto& [first, first_coefficient] = *terms.begin();
    const auto& [last, last_coefficient] = *terms.rbegin();
    if (symbol_of(first) < 0) continue;
    if (terms.size() == 1 || last.atoms.empty()) {
      found.push_back({symbol_of(first), atom_values_[first.atoms[0]], -1});
    } else if (symbol_of(last) >= 0 && first_coefficient == -last_coefficient) {
      found.push_back({symbol_of(last), std::nullopt, symbol_of(first)});
    }
  }
  return found;
}

}  // namespace fusewright
