#pragma once

#include "base/terminal.h"
#include "check/frontier.h"
#include "check/measures.h"
#include "check/quantisers.h"
#include "check/rounding.h"
#include "check/runner.h"
#include "fusewright/check.h"

namespace fusewright::checking {

/// The nodes behind a row, with the inputs on which they did worst, kept to be run again.
struct Suspect {
  size_t row;
  Piece piece;
  Values values;
};
using SharedSuspect = std::shared_ptr<const Suspect>;

/// What a walk has found.
struct Findings {
  struct Output {
    std::string name;
    double error;
    /// Where the NaN or infinity that it holds began; null if it holds none.
    SharedSuspect special;
  };

  std::vector<CheckReport::Row> rows;
  std::vector<Output> outputs;
  /// The first whose own error passes its bound; the first such in float32; and the one with the most.
  SharedSuspect first_wrong;
  SharedSuspect first_wrong_unrounded;
  SharedSuspect worst;
  SharedSuspect first_special;
  /// Of the quantised tensors.
  std::map<std::string, Losses, std::less<>> losses;
  /// The model's inputs, and what its Shape nodes gave.
  Values start;
  /// Clauses that say what could not be measured.
  std::vector<std::string> gaps;
};

/// Follows one run of the plan with the judge, which computes each border twice: from its own earlier values, for the
/// accumulated error, and from the plan's, for the kernel's own. It holds only the values that later nodes will read.
class Walk final : public BorderWatch {
 public:
  /// `judged` is the model's own wiring or, with `is_golden`, that of its float original. All must outlive the walk.
  Walk(Session& model, const Wiring& judged, const Quantisers& quantisers, const Setup& setup, const Setup& judge,
       std::optional<double> tolerance);

  Findings follow(const Values& feed);
  const Rounding& rounding() const { return rounding_; }

 private:
  /// What is known of a value that is held.
  struct History {
    double error = 0;
    /// For what is discrete, the error of the floats behind it; else the same.
    double judged_error = 0;
    SharedSuspect special;
    std::optional<size_t> row;
  };

  /// What some nodes give for the same inputs.
  struct Trial {
    const Values* inputs;
    Values results;
    Values judged;
  };

  void begin(const Values& feed);
  void take(const std::string& kernel, Values values) override;
  /// Whether the values of one kernel or cluster would have the judge repeat much work if it took them one by one.
  bool share_work(const Names& names) const;
  /// The values are awaited, and have the judged graph's names.
  void compare(const std::string& kernel, Values shown);
  /// What else the judge should give while it is at hand: sizes, parts of outputs and what is quantised.
  Names extras(const Piece& piece) const;
  /// On the inputs that the kernel had, unless they lead to NaN; and on the judge's, if a fault has spoilt those.
  std::vector<Trial> trials_of(const Piece& piece, Runner& judge, const Values& shown, const Values& expected);
  /// Sets the row's own error and bound to those of the worst trial, and gives that trial's inputs.
  const Values& add_own_error(CheckReport::Row& row, const Piece& behind, std::span<const Trial> trials,
                              const Values& expected) const;
  CheckReport::Row row_of(const std::string& name, const AnyValue& value, const Piece& piece) const;
  void add_row(CheckReport::Row row, const Piece& piece, const AnyValue& value, const Values& inputs);
  /// Takes the judge's value.
  void note(const std::string& name, const AnyValue& value);
  /// Zero unless it is an output, or on the way to one, that has parts. `sizes` are those that are not yet held.
  double part_error(const std::string& name, const AnyValue& value, const AnyValue& golden, Values sizes) const;
  void finish(const std::vector<AnyValue>& outputs);
  double output_error(const std::string& name, const AnyValue& value);
  bool is_golden() const { return &wiring_.graph() != &model_.graph(); }

  Session& model_;
  const Wiring& wiring_;
  const Quantisers& quantisers_;
  const Setup& setup_;
  const Setup& judge_;
  std::optional<double> tolerance_;
  Rounding rounding_;
  Frontier frontier_;
  Values mine_;
  Values golden_;
  std::map<std::string, History, std::less<>> histories_;
  std::map<std::string, Piece> assemblies_;   // By the value that each makes.
  std::map<std::string, Shape> part_shapes_;  // Of their inputs.
  Findings findings_;
  StatusLine status_;
};

}  // namespace fusewright::checking
