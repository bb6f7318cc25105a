#pragma once

#include "engines/native/lowering/stage_builder.h"
#include "primitives/array.h"

namespace fusewright::native {

/// A value in a formula that lowering itself writes. Terms of one rank broadcast together, what they repeat is computed
/// once, and what is constant is computed now.
class Term {
 public:
  Term(StageBuilder& builder, const Strided& value) : builder_(&builder), value_(compacted(value)) {}

  /// Has size one on each axis that it does not vary along.
  const Strided& value() const { return value_; }
  DType type() const { return value_.type; }
  /// Whether it is a constant whose elements are all this number.
  bool is_everywhere(double number) const;

  /// A constant of this term's rank.
  Term number(double value, DType type) const;
  Term like(double value) const { return number(value, type()); }
  Term map(prim::ScalarOp op, DType type, std::initializer_list<Term> others = {}) const;
  Term cast(DType to) const { return to == type() ? *this : map(prim::ScalarOp::Cast, to); }
  /// Folds over axes that it varies along, which stay with size one. Only a constant may change its type.
  Term reduce(prim::ScalarOp op, DType type, const std::vector<int>& axes) const;

 private:
  StageBuilder* builder_;
  Strided value_;
};

inline Term operator+(const Term& a, const Term& b) { return a.map(prim::ScalarOp::Add, a.type(), {b}); }
inline Term operator-(const Term& a, const Term& b) { return a.map(prim::ScalarOp::Sub, a.type(), {b}); }
inline Term operator*(const Term& a, const Term& b) { return a.map(prim::ScalarOp::Mul, a.type(), {b}); }
inline Term operator/(const Term& a, const Term& b) { return a.map(prim::ScalarOp::Div, a.type(), {b}); }
inline Term minimum(const Term& a, const Term& b) { return a.map(prim::ScalarOp::Min, a.type(), {b}); }
inline Term maximum(const Term& a, const Term& b) { return a.map(prim::ScalarOp::Max, a.type(), {b}); }

/// The elements of a static constant.
prim::Array array_of(const StageBuilder& builder, const Strided& constant);
/// Tells a static constant apart from all others, by its elements.
std::string fingerprint(const StageBuilder& builder, const Strided& constant);
/// The operation on static constants, computed once for all variants.
Strided fold(StageBuilder& builder, prim::Operation operation, std::span<const Strided> operands, DType type,
             const Dims& shape);

}  // namespace fusewright::native
