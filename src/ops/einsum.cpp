#include "ops/einsum.h"

#include <algorithm>
#include <map>

#include "ops/formulas.h"

namespace fusewright::ops {
namespace {

/// One for each axis: its letter or, for an axis that an ellipsis stands for, its place from the end (-1, -2, ..).
using Labels = std::vector<int>;
constexpr std::string_view kEllipsis = "...";

struct Term {
  Value value;
  Labels labels;
};

bool has(const Labels& labels, int label) { return std::ranges::count(labels, label) > 0; }
int axis_of(const Labels& labels, int label) {
  return static_cast<int>(std::ranges::find(labels, label) - labels.begin());
}

Labels operator+(Labels first, const Labels& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

/// Those of `labels` that are, or are not, among `others`.
Labels among(Labels labels, const Labels& others, bool wanted = true) {
  std::erase_if(labels, [&](int label) { return has(others, label) != wanted; });
  return labels;
}
Labels without(const Labels& labels, const Labels& others) { return among(labels, others, /*wanted=*/false); }

/// An ellipsis in `text` stands for `unnamed` axes.
Labels parse_labels(std::string_view text, int unnamed) {
  Labels labels;
  const size_t ellipsis = text.find(kEllipsis);
  for (size_t i = 0; i < text.size(); ++i) {
    const char letter = text[i];
    if (i == ellipsis) {
      for (int place = -unnamed; place < 0; ++place) labels.push_back(place);
      i += kEllipsis.size() - 1;
    } else if ((letter >= 'a' && letter <= 'z') || (letter >= 'A' && letter <= 'Z')) {
      labels.push_back(letter);
    } else {
      fail("the equation's term '{}' is malformed", text);
    }
  }
  return labels;
}

std::vector<Term> parse_terms(std::string_view text, const std::vector<Value>& operands) {
  if (std::ranges::count(text, ',') + 1 != std::ssize(operands)) {
    fail("'{}' does not have a term for each of the {} inputs", text, operands.size());
  }
  std::vector<Term> terms;
  for (const Value operand : operands) {
    const std::string_view term = text.substr(0, text.find(','));
    text.remove_prefix(std::min(text.size(), term.size() + 1));
    const Labels labels = parse_labels(term, operand.rank() - static_cast<int>(parse_labels(term, 0).size()));
    if (std::ssize(labels) != operand.rank()) fail("the equation's term '{}' does not fit {}", term, describe(operand));
    terms.push_back({widen(operand), labels});
  }
  return terms;
}

/// Without an explicit `text`, the ellipsis and then the letters that occur once, in order.
Labels parse_result(std::optional<std::string_view> text, const std::map<int, int>& occurrences) {
  Labels labels;
  if (!text) {
    for (const auto& [label, count] : occurrences) {
      if (label < 0 || count == 1) labels.push_back(label);
    }
    return labels;
  }
  labels = parse_labels(*text, occurrences.empty() ? 0 : -occurrences.begin()->first);
  for (const int label : labels) {
    if (!occurrences.contains(label) || std::ranges::count(labels, label) > 1) {
      fail("the equation's result '{}' repeats a label or has one that no input has", *text);
    }
  }
  return labels;
}

/// Leaves each label once, by taking diagonals.
Term take_diagonals(Term term) {
  for (int axis = term.value.rank() - 1; axis > 0; --axis) {
    const int first = axis_of(term.labels, term.labels[axis]);
    if (first == axis) continue;
    const int64_t size = pin(term.value.dim(axis));
    if (!guard_equal(term.value.dim(first), size))
      fail("{} has no diagonal on axes {} and {}", describe(term.value), first, axis);
    const Value merged = reshape_axes(move_axis(term.value, axis, first), first, first + 2, {Dim(size) * size});
    term.labels.erase(term.labels.begin() + axis);
    return take_diagonals({slice(merged, first, 0, size, size + 1), term.labels});
  }
  return term;
}

/// The term's axes in the order of `labels`, with size one for those that it lacks, and summed over the others.
Value arrange(const Term& term, const Labels& labels) {
  const Labels kept = among(labels, term.labels);
  std::vector<int> order;
  for (const int label : kept + without(term.labels, labels)) order.push_back(axis_of(term.labels, label));
  Dims shape;
  for (const int label : labels) shape.push_back(has(kept, label) ? term.value.dim(axis_of(term.labels, label)) : 1);
  return reshape(sum(transpose(term.value, order), axis_range(static_cast<int>(kept.size()), term.value.rank())),
                 shape);
}

/// Multiplies two terms, summing over every label that is not `needed` later.
Term contract(const Term& a, const Term& b, const Labels& needed) {
  const Labels shared = among(a.labels, b.labels);
  const Labels batch = among(shared, needed);
  const Labels inner = without(shared, needed);
  const Labels rows = among(without(a.labels, shared), needed);
  const Labels columns = among(without(b.labels, shared), needed);
  const Labels result = batch + rows + columns;
  if (inner.empty()) return {arrange(a, result) * arrange(b, result), result};

  const Value left = arrange(a, batch + rows + inner);
  const Value right = arrange(b, batch + inner + columns);
  const auto outer = static_cast<int>(batch.size());
  const int left_split = outer + static_cast<int>(rows.size());
  const int right_split = outer + static_cast<int>(inner.size());
  const Dims row_sizes = sizes_of(left, outer, left_split);
  const Dims column_sizes = sizes_of(right, right_split, right.rank());
  const Dims inner_sizes =
      prim::broadcast_shapes(sizes_of(left, left_split, left.rank()), sizes_of(right, outer, right_split));
  const auto as_matrices = [outer](Value x, const Dims& first, const Dims& second) {
    const Value whole = broadcast_to(x, joined(joined(sizes_of(x, 0, outer), first), second));
    return reshape_axes(whole, outer, x.rank(), {product(first), product(second)});
  };
  const Value matrices =
      matmul(as_matrices(left, row_sizes, inner_sizes), as_matrices(right, inner_sizes, column_sizes));
  return {reshape_axes(matrices, outer, outer + 2, joined(row_sizes, column_sizes)), result};
}

}  // namespace

Value einsum(std::string equation, const std::vector<Value>& operands) {
  std::erase(equation, ' ');
  const std::string_view text = equation;
  const size_t arrow = text.find("->");
  const std::vector<Term> terms = parse_terms(text.substr(0, arrow), operands);
  std::map<int, int> remaining;  // How often each label occurs in the terms not yet multiplied in.
  for (const Term& term : terms) {
    for (const int label : term.labels) ++remaining[label];
  }
  const Labels result =
      parse_result(arrow == std::string_view::npos ? std::nullopt : std::optional(text.substr(arrow + 2)), remaining);

  Term total;
  for (const Term& term : terms) {
    for (const int label : term.labels) --remaining[label];
    Labels needed = result;
    for (const auto& [label, count] : remaining) {
      if (count > 0) needed.push_back(label);
    }
    total = total.value ? contract(total, take_diagonals(term), needed) : take_diagonals(term);
  }
  return cast(arrange(total, result), operands[0].type());
}

}  // namespace fusewright::ops
