#pragma once

#include <limits>
#include <vector>

#include "sizes/size_context.h"

namespace fusewright {

/// The least and greatest values of a context's symbols, as far as its guards give them, and what follows from those.
/// Arithmetic is taken not to wrap, so this serves descriptions only.
class SizeRanges {
 public:
  /// Both ends are included, and may be infinite.
  struct Interval {
    double low = -std::numeric_limits<double>::infinity();
    double high = std::numeric_limits<double>::infinity();
  };

  explicit SizeRanges(const SizeContext& context);

  Interval of_atom(int number) const { return atoms_[number]; }
  /// False means "not known".
  bool always_holds(const Polynomial& terms, SizeContext::Relation relation) const;

 private:
  Interval of(const Polynomial& terms) const;
  Interval of(Dim dim) const;
  /// Passes a bound down to a symbol, if `terms` depend on that alone through sums, multiples and quotients.
  void narrow(const Polynomial& terms, Interval allowed);
  void derive_atoms();

  const SizeContext& context_;
  std::vector<Interval> atoms_;
};

}  // namespace fusewright
