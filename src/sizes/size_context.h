#pragma once

#include <deque>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "sizes/dim.h"

namespace fusewright {

/// A product of atoms, by their sorted numbers. Higher degrees order first, which makes long division terminate.
struct Monomial {
  std::vector<int> atoms;
  bool operator==(const Monomial&) const = default;
  bool operator<(const Monomial& other) const {
    return atoms.size() != other.atoms.size() ? atoms.size() > other.atoms.size() : atoms < other.atoms;
  }
};
/// Each monomial's coefficient, never zero.
using Polynomial = std::map<Monomial, int64_t>;

struct SizeExpression {
  SizeContext* context;
  size_t number;
  Polynomial terms;
};

/// The value of every dim of one context, for one set of input sizes.
class SizeValues {
 public:
  int64_t operator()(Dim dim) const { return dim.is_static() ? dim.hint() : values_[dim.expression()->number]; }
  Shape operator()(const Dims& dims) const;

 private:
  friend class SizeContext;
  std::vector<int64_t> values_;
};

/// Owns the symbols, expressions and guards of one compiled variant.
class SizeContext {
 public:
  SizeContext() = default;
  SizeContext(const SizeContext&) = delete;
  SizeContext& operator=(const SizeContext&) = delete;

  /// A new symbol. Symbols are numbered from zero in the order made.
  Dim symbol(std::string name, int64_t value);
  /// The dims for these values of the symbols, or nothing if a guard fails.
  std::optional<SizeValues> evaluate(std::span<const int64_t> symbols) const;

  /// What the guards say of a symbol outright: that it is `constant`, or else that it equals symbol `other`.
  struct Equality {
    int symbol;
    std::optional<int64_t> constant;
    int other;
  };
  /// Lowering again with these substituted lets the compiler see equal sizes as the same.
  std::vector<Equality> equalities() const;
  /// The guards in words, such as "sequence <= 512": each symbol's bounds, then what those do not imply.
  std::vector<std::string> describe_guards() const;

  // The rest serves the arithmetic in dim.h.
  enum class AtomKind : uint8_t { Symbol, FloorDiv, Max };
  enum class Relation : uint8_t { Zero, NotZero, NotNegative };
  enum class Operation : uint8_t { Add, Multiply, DivideExactly };
  /// `compute(*this, a, b)`, which is called only the first time: a model repeats the same few sums in every layer.
  std::optional<Dim> remembered(Operation operation, Dim a, Dim b,
                                std::optional<Dim> (*compute)(SizeContext&, Dim, Dim));
  Dim intern(Polynomial terms);
  Dim atom(AtomKind kind, Dim a, Dim b);
  void guard(Dim dim, Relation relation);
  std::string describe(const Polynomial& terms, int nesting = 0) const;

 private:
  friend class SizeRanges;

  struct Atom {
    AtomKind kind;
    Dim a;  // A symbol's number, or the first operand.
    Dim b;
    size_t expression;  // The first expression to use it, so that one pass in order evaluates everything.

    bool divides_by_constant() const { return kind == AtomKind::FloorDiv && b.is_static() && b.hint() > 0; }
  };
  struct Question {
    Operation operation;
    Dim a;
    Dim b;
    bool operator==(const Question&) const = default;
  };
  struct QuestionHash {
    size_t operator()(const Question& question) const noexcept;
  };

  Dim add_atom(AtomKind kind, Dim a, Dim b, int64_t value);
  std::string describe_atom(int number, int nesting) const;

  std::vector<std::string> symbol_names_;
  std::vector<Atom> atoms_;
  std::vector<int64_t> atom_values_;
  std::deque<SizeExpression> expressions_;
  std::map<Polynomial, size_t> numbers_;
  std::set<std::pair<size_t, Relation>> guards_;
  std::unordered_map<Question, std::optional<Dim>, QuestionHash> answers_;
};

/// Integer division towards minus infinity; a zero divisor gives zero.
int64_t floored_quotient(int64_t a, int64_t b);

}  // namespace fusewright
