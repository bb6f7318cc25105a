#include "sizes/dim.h"

#include <algorithm>
#include <numeric>

#include "sizes/size_context.h"

namespace fusewright {
namespace {

using Operation = SizeContext::Operation;
using Relation = SizeContext::Relation;

int64_t wrapping_add(int64_t a, int64_t b) {
  return static_cast<int64_t>(static_cast<uint64_t>(a) + static_cast<uint64_t>(b));
}
int64_t wrapping_mul(int64_t a, int64_t b) {
  return static_cast<int64_t>(static_cast<uint64_t>(a) * static_cast<uint64_t>(b));
}

/// The context of whichever dim is symbolic; null if neither is.
SizeContext* context_of(Dim a, Dim b) {
  if (!a.is_static()) return a.expression()->context;
  return b.is_static() ? nullptr : b.expression()->context;
}

Polynomial terms_of(Dim dim) {
  if (!dim.is_static()) return dim.expression()->terms;
  return dim.hint() == 0 ? Polynomial{} : Polynomial{{Monomial{}, dim.hint()}};
}

/// sum += coefficient * monomial * factor
void add_product(Polynomial& sum, int64_t coefficient, const Monomial& monomial, const Polynomial& factor) {
  for (const auto& [other, other_coefficient] : factor) {
    Monomial merged;
    std::ranges::merge(monomial.atoms, other.atoms, std::back_inserter(merged.atoms));
    int64_t& entry = sum[merged];
    entry = wrapping_add(entry, wrapping_mul(coefficient, other_coefficient));
    if (entry == 0) sum.erase(merged);
  }
}

std::optional<Dim> add(SizeContext& context, Dim a, Dim b) {
  Polynomial sum = terms_of(a);
  add_product(sum, 1, {}, terms_of(b));
  return context.intern(std::move(sum));
}

std::optional<Dim> multiply(SizeContext& context, Dim a, Dim b) {
  Polynomial sum;
  const Polynomial factor = terms_of(b);
  for (const auto& [monomial, coefficient] : terms_of(a)) add_product(sum, coefficient, monomial, factor);
  return context.intern(std::move(sum));
}

std::optional<Dim> divide_exactly(SizeContext& context, Dim a, Dim b) {
  const Polynomial divisor = terms_of(b);
  const auto& [lead, lead_coefficient] = *divisor.begin();
  Polynomial rest = terms_of(a);
  Polynomial quotient;
  while (!rest.empty()) {
    const auto [monomial, coefficient] = *rest.begin();
    const int64_t times = floored_quotient(coefficient, lead_coefficient);
    if (wrapping_mul(times, lead_coefficient) != coefficient || !std::ranges::includes(monomial.atoms, lead.atoms)) {
      return std::nullopt;
    }
    Monomial factor;
    std::ranges::set_difference(monomial.atoms, lead.atoms, std::back_inserter(factor.atoms));
    quotient[factor] = times;
    add_product(rest, wrapping_mul(times, -1), factor, divisor);
  }
  return context.intern(std::move(quotient));
}

/// Splits off what a positive constant divides, so that equal quotients are spelt alike.
Dim floor_div_by_constant(SizeContext& context, Dim a, int64_t divisor) {
  Polynomial whole;
  Polynomial rest;
  for (const auto& [monomial, coefficient] : a.expression()->terms) {
    if (coefficient % divisor == 0) {
      whole[monomial] = coefficient / divisor;
    } else if (monomial.atoms.empty()) {
      // Leaves a constant in (-divisor, 0], the form that strided windows share: (n - 1) / 2 + 1.
      whole[monomial] = floored_quotient(coefficient, divisor) + 1;
      rest[monomial] = wrapping_add(coefficient, wrapping_mul(-divisor, whole[monomial]));
    } else {
      rest[monomial] = coefficient;
    }
  }
  int64_t common = divisor;
  for (const auto& term : rest) common = std::gcd(common, term.second % divisor);
  for (auto& term : rest) term.second /= common;
  return context.intern(whole) + [&] {
    const Dim remainder = context.intern(rest);
    if (remainder.is_static()) return Dim(floored_quotient(remainder.hint(), divisor / common));
    return context.atom(SizeContext::AtomKind::FloorDiv, remainder, divisor / common);
  }();
}

/// Whether comparing with a static dim this far out could only be a test against a "no bound" marker.
bool is_unreachable(Dim dim) {
  constexpr int64_t kFar = int64_t{1} << 62;
  return dim.is_static() && (dim.hint() >= kFar || dim.hint() <= -kFar);
}

}  // namespace

Dim operator+(Dim a, Dim b) {
  SizeContext* const context = context_of(a, b);
  if (context == nullptr) return wrapping_add(a.hint(), b.hint());
  if (a == 0 || b == 0) return a == 0 ? b : a;
  return *context->remembered(Operation::Add, a, b, add);
}

Dim operator-(Dim a) { return a * -1; }
Dim operator-(Dim a, Dim b) { return a == b ? 0 : a + -b; }

Dim operator*(Dim a, Dim b) {
  SizeContext* const context = context_of(a, b);
  if (context == nullptr) return wrapping_mul(a.hint(), b.hint());
  if (a == 1 || b == 1) return a == 1 ? b : a;
  return *context->remembered(Operation::Multiply, a, b, multiply);
}

std::optional<Dim> exact_div(Dim a, Dim b) {
  if (b == 0) return std::nullopt;
  if (b == 1 || b == -1) return a * b;
  if (a == b) return 1;
  SizeContext* const context = context_of(a, b);
  if (context == nullptr) return a.hint() % b.hint() == 0 ? std::optional<Dim>(a.hint() / b.hint()) : std::nullopt;
  return context->remembered(Operation::DivideExactly, a, b, divide_exactly);
}

Dim floor_div(Dim a, Dim b) {
  SizeContext* const context = context_of(a, b);
  if (context == nullptr || b == 0) return floored_quotient(a.hint(), b.hint());
  if (const std::optional<Dim> whole = exact_div(a, b); whole && !guard_equal(b, 0)) return *whole;
  if (b.is_static() && b.hint() > 0) return floor_div_by_constant(*context, a, b.hint());
  return context->atom(SizeContext::AtomKind::FloorDiv, a, b);
}

Dim max(Dim a, Dim b) {
  if (is_unreachable(a) || is_unreachable(b) || (a - b).is_static()) return a.hint() < b.hint() ? b : a;
  return context_of(a, b)->atom(SizeContext::AtomKind::Max, a, b);
}

Dim min(Dim a, Dim b) { return a + b - max(a, b); }

Dim product(const Dims& dims) { return std::accumulate(dims.begin(), dims.end(), Dim(1), std::multiplies<>()); }

bool guard_equal(Dim a, Dim b) {
  const bool equal = a.hint() == b.hint();
  if (const Dim gap = a - b; !gap.is_static()) {
    gap.expression()->context->guard(gap, equal ? Relation::Zero : Relation::NotZero);
  }
  return equal;
}

bool guard_less(Dim a, Dim b) {
  const bool less = a.hint() < b.hint();
  if (is_unreachable(a) || is_unreachable(b)) return less;
  const Dim gap = less ? b - a - 1 : a - b;
  if (gap.hint() < 0) return pin(a) < pin(b);  // The gap has wrapped, so its sign proves nothing.
  if (!gap.is_static()) {
    gap.expression()->context->guard(gap, Relation::NotNegative);
  }
  return less;
}

int64_t pin(Dim dim) {
  guard_equal(dim, dim.hint());
  return dim.hint();
}

Shape hints(const Dims& dims) {
  Shape shape(dims.size());
  std::ranges::transform(dims, shape.begin(), &Dim::hint);
  return shape;
}

std::string to_string(Dim dim) {
  if (dim.is_static()) return std::to_string(dim.hint());
  return dim.expression()->context->describe(dim.expression()->terms);
}

size_t hash_of(Dim dim) { return dim.is_static() ? static_cast<size_t>(dim.hint()) : ~dim.expression()->number; }

}  // namespace fusewright
