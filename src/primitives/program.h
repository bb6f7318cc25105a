#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "base/constant.h"
#include "sizes/dim.h"

/// The primitives that every op lowers to, and that every engine of our own runs.
namespace fusewright::prim {

/// Operands and result share one type, except that the casts convert, comparisons give bool and `Select`'s first
/// operand is bool. Integers wrap. Integer division truncates, and by zero gives zero, as does the remainder.
enum class ScalarOp : uint8_t {
  // One operand.
  Cast,  ///< Float to integer truncates, saturates, and takes NaN to 0; between integers it wraps. To bool: if nonzero.
  Bitcast,  ///< Keeps the bits, under another type of the same width. Neither is bool.
  Neg,
  Abs,
  Not,  ///< Logical for bool, bitwise for integers; so are And, Or and Xor.
  // One floating-point operand.
  Floor,
  Ceil,
  Round,  ///< Halves go to even.
  Sqrt,
  Exp,
  Log,
  Tanh,
  Erf,
  Sigmoid,
  Expm1,
  Log1p,
  Sin,
  Cos,
  Tan,
  Asin,
  Acos,
  Atan,
  Sinh,
  Cosh,
  Asinh,
  Acosh,
  Atanh,
  // Two operands.
  Add,
  Sub,
  Mul,
  Div,
  Rem,        ///< Has the sign of the dividend.
  Pow,        ///< Floating-point only.
  LogAddExp,  ///< log(exp(a) + exp(b)). For `Scan` only.
  Min,        ///< NaN if either operand is; so is Max.
  Max,
  And,
  Or,
  Xor,
  ShiftLeft,  ///< Unsigned only; shifting by the width or more gives zero.
  ShiftRight,
  Equal,
  Less,
  LessEqual,
  // Three operands.
  Select,
};
/// In lower case, such as "log1p"; for the functions of C's maths library, the name that they have there.
std::string_view name_of(ScalarOp op);
constexpr bool is_comparison(ScalarOp op) { return op >= ScalarOp::Equal && op <= ScalarOp::LessEqual; }

/// Argument `index` of the program: dense and row-major.
struct Input {
  int index;
  bool operator==(const Input&) const = default;
};
/// Constant elements, dense and row-major. Only an empty one may have a symbolic shape.
struct Literal {
  Constant value;
};
/// A small int64 or int32 tensor computed from input sizes, at least one element of it symbolic.
struct Sizes {
  Dims elements;
  bool operator==(const Sizes&) const = default;
};
/// The int64 vector 0, 1, 2, ...
struct Iota {
  bool operator==(const Iota&) const = default;
};
/// Element-wise. Every operand has the result's shape.
struct Map {
  ScalarOp op;
  bool operator==(const Map&) const = default;
};
/// Folds with Add, Mul, Min or Max (not on bool) over the sorted `axes`, which stay in the result with size one.
struct Reduce {
  ScalarOp op;
  std::vector<int> axes;
  bool operator==(const Reduce&) const = default;
};
/// An affine index map, which covers transposes, slices, broadcasts and sliding windows: the operand's index on axis
/// `a` is `starts[a]` plus `step * i` for each result axis with `source == a` and index `i`. The builder makes every
/// result axis of size one `{kBroadcast, 0}`.
struct View {
  static constexpr int kBroadcast = -1;
  struct Axis {
    int source;  ///< An axis of the operand, or `kBroadcast`.
    int64_t step;
    bool operator==(const Axis&) const = default;
  };
  std::vector<Axis> axes;
  Dims starts;
  bool operator==(const View&) const = default;
};
/// The same elements in row-major order, under the result's shape.
struct Reshape {
  bool operator==(const Reshape&) const = default;
};
struct Concat {
  int axis;
  bool operator==(const Concat&) const = default;
};
/// Operands: the data and a scalar. Surrounds the data with that scalar; the amounts are not negative.
struct Pad {
  Dims before;
  Dims after;
  bool operator==(const Pad&) const = default;
};
/// Operands: data shaped S + [A1..Ak], and k int64 indices shaped S. result[s] = data[s, index1[s], .., indexk[s]].
/// Broadcast views give the operands those shapes at no cost. A negative index counts from the end; one outside
/// [-A, A) is an `Error` when the program runs.
struct Gather {
  bool operator==(const Gather&) const = default;
};
/// Operands: data shaped [A1..Ak] + T, updates shaped U + T, and k int64 indices shaped U. The result is the data
/// with each update, in row-major order, stored at its index, or folded in with `combine`. Indices are as for Gather.
struct Scatter {
  std::optional<ScalarOp> combine;
  bool operator==(const Scatter&) const = default;
};
/// The inclusive running Add, Mul or LogAddExp along one axis.
struct Scan {
  ScalarOp op;
  int axis;
  bool operator==(const Scan&) const = default;
};
/// The int64 positions that stably sort the last axis, as many of the first ones as the result's last size. NaN is
/// the greatest value.
struct Sort {
  bool descending;
  bool operator==(const Sort&) const = default;
};
/// B + [M, K] times B + [K, N], with the same batch shape B on both sides.
struct MatMul {
  bool operator==(const MatMul&) const = default;
};
/// Cross-correlates [N, C, spatial..] with weights [M, C / groups, window..] over zero padding that is not negative.
/// The weights' shape is static.
struct Conv {
  int64_t groups;
  std::vector<int64_t> strides;
  std::vector<int64_t> dilations;
  Dims before;
  Dims after;
  bool operator==(const Conv&) const = default;
};

/// Operands: integer codes, their zero points and, if the result is float32 and not int32, scales. Each result is
/// (code - zero point) * scale. Matrices of it are never folded, so that an engine can multiply the codes themselves.
///
/// The operands have the result's shape, except as the attributes say, which only constants may use.
struct Dequantize {
  /// Each zero point and scale serves `block` successive positions on `axis`, whose size is a multiple of that.
  int axis = 0;
  int64_t block = 1;
  /// If under eight, the codes are uint8 that each hold several along the last axis, from the low bits up.
  int bits = 8;
  /// Whether the model lets what is multiplied by these values be rounded to int8.
  bool allows_rounding = false;
  bool operator==(const Dequantize&) const = default;
};

using Operation = std::variant<Input, Literal, Sizes, Iota, Map, Reduce, View, Reshape, Concat, Pad, Gather, Scatter,
                               Scan, Sort, MatMul, Conv, Dequantize>;

/// In lower case, such as "matmul"; for a `Map`, the name of its op.
std::string_view name_of(const Operation& operation);

/// An index into `Program::instructions`.
using ValueId = int;

/// Operands have no zero size: the builder turns what is empty into an empty `Literal`, and what reads one into its
/// result. A symbolic size is thus at least one for all inputs that pass the guards.
struct Instruction {
  Operation operation;
  std::vector<ValueId> operands;
  DType type;
  Dims shape;
  int origin;  ///< An index into `Program::origins`, or -1 for inputs and weights.
  /// The graph's names for it, if it depends on an input's elements. They point into the nodes.
  std::vector<std::string_view> names;

  template <class T>
  const T* as() const {
    return std::get_if<T>(&operation);
  }
  bool only_rearranges() const { return as<View>() != nullptr || as<Reshape>() != nullptr; }
};

/// An SSA list with producers before consumers.
struct Program {
  std::vector<Instruction> instructions;
  std::vector<ValueId> outputs;      ///< May repeat, and may be inputs or literals.
  std::vector<std::string> origins;  ///< `Node::label()` of each graph node that was lowered.

  const Instruction& operator[](ValueId id) const { return instructions[id]; }
};

/// How often each instruction is an operand or an output.
std::vector<int> count_uses(const Program& program);

/// One instruction a line, with types, symbolic shapes and origins.
std::string to_string(const Program& program);

}  // namespace fusewright::prim
