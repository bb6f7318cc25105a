#pragma once

#include "base/axes.h"
#include "formats/kernel_json/writer.h"
#include "primitives/program.h"

/// Writes primitives, nodes and launches as kernel JSON.
namespace fusewright::describing {

using kernel_json::Term;

/// A permutation of a value's axes, outermost first.
using AxisOrder = std::vector<int>;
Shape permuted(const Shape& shape, const AxisOrder& order);

/// A value in a term. The value is broadcast along the axes that are not listed.
struct Laid {
  Term term;
  /// For each of the term's axes whose size is not one, which of the value's it is.
  std::vector<int> axes;

  /// The term's last axes are the last of `order`.
  static Laid in(Term term, const AxisOrder& order);
  bool moves(int axis) const;
  /// The listed axes take each other's places.
  AxisOrder order(size_t rank) const;
};

/// Operators with their shape rules. None is added that would change nothing.
class Terms : public kernel_json::Writer {
 public:
  /// Any number of the type, also one that JSON lacks.
  Term number(DType type, double value);
  Term like(const Term& x, double value) { return number(x.type, value); }
  /// The int64 numbers from zero up.
  Term iota(int64_t count);

  /// Broadcasts its operands together, and gives the type of the last.
  Term map(std::string name, const std::vector<Term>& operands);
  /// The same for one that gives bool.
  Term test(std::string name, const std::vector<Term>& operands);
  Term cast(const Term& x, DType type);
  /// Throws `Unsupported` if the format has no way to say it.
  Term apply(prim::ScalarOp op, const std::vector<Term>& operands, DType type);

  Term reshape(const Term& x, Shape shape);
  Term broadcast(const Term& x, const Shape& shape);
  Term concat(const std::vector<Term>& parts, int64_t axis);
  Term gather(const Term& x, const Term& indices, int64_t axis);

  /// One axis for each of `order`, of size one where the value is broadcast. `order` may leave out only those.
  Term compact(const Laid& x, const AxisOrder& order);
  /// The same, unless broadcasting adds the leading axes anyway.
  Term operand(const Laid& x, const AxisOrder& order);
  /// The same with the sizes that `shape` gives the value's axes.
  Term whole(const Laid& x, const Shape& shape, const AxisOrder& order);

 private:
  Term element_wise(std::string name, const std::vector<Term>& operands, DType type);
  Term log1p(const Term& x);
  /// Between a float32 and its bits as int32, by which floats are quantised.
  Term bits_of(const Term& x);
  Term float_of(const Term& bits);
};

}  // namespace fusewright::describing
