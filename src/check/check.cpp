#include "fusewright/check.h"

#include <cmath>
#include <numeric>

#include "check/reduced_folder.h"
#include "check/search.h"
#include "check/walk.h"
#include "formats/model_file.h"

namespace fusewright::checking {
namespace {

using Row = CheckReport::Row;

/// What a quantised model may differ from its original by, unless the caller says.
constexpr double kGoldenTolerance = 0.05;

std::string percent(double share) { return fmt::format("{:.1f}%", 100 * share); }

/// The node that stands for a row: its first layer, or else its last node.
std::string main_node(const Wiring& wiring, const Piece& piece) {
  const std::vector<int> nodes = wiring.data_nodes(piece);
  if (nodes.empty()) return "";
  const auto layer = std::ranges::find_if(nodes, [&](int node) { return is_layer(wiring.node(node)); });
  return wiring.node(layer == nodes.end() ? nodes.back() : *layer).label();
}

/// Such as "Add 'a' in Loop 'steps'".
std::string located(const Culprit& culprit) {
  std::string text = culprit.node;
  for (const std::string& place : culprit.places) text += " in " + place;
  return text;
}

/// One check, from the walk to the verdict.
class Inquiry {
 public:
  Inquiry(Session& model, const Values& feed, const CheckOptions& options)
      : model_(model),
        options_(options),
        setup_(Setup::of(model, feed)),
        judge_(setup_.on_cpu(options.against)),
        original_(options.golden ? std::optional(read_model_file(*options.golden)) : std::nullopt),
        own_wiring_(model.graph(), feed),
        original_wiring_(original_ ? std::optional<Wiring>(std::in_place, *original_, feed) : std::nullopt),
        wiring_(original_wiring_ ? *original_wiring_ : own_wiring_),
        quantisers_(own_wiring_, wiring_, setup_.precisions),
        stated_tolerance_(stated_tolerance()),
        walk_(model, wiring_, quantisers_, setup_, judge_, stated_tolerance_),
        findings_(walk_.follow(feed)) {}

  CheckReport conclude() {
    report_.source = model_.source();
    report_.tolerance = stated_tolerance_.value_or(usual_tolerance());
    for (const Findings::Output& output : findings_.outputs) report_.error = std::max(report_.error, output.error);
    const std::optional<std::string> failure = find_failure();
    report_.passed = !failure;
    report_.verdict = fmt::format("{}{}.", failure ? "Failed: " + *failure : "Passed: " + success(), unmeasured());
    if (failure && culprit_ && options_.reduce)
      report_.reduced = write_reduced(*culprit_, report_.verdict, *options_.reduce);
    report_.rows = std::move(findings_.rows);
    return std::move(report_);
  }

 private:
  std::optional<double> stated_tolerance() const {
    const std::optional<PrecisionPlan::Check>& tuned = model_.policy().plan().check;
    if (options_.tolerance || original_ || !tuned || tuned->custom_metric) return options_.tolerance;
    return tuned->tolerance;
  }

  double usual_tolerance() const {
    if (original_) return kGoldenTolerance;
    std::vector<int> all(wiring_.graph().nodes.size());
    std::iota(all.begin(), all.end(), 0);
    return walk_.rounding().of(wiring_, all);
  }

  const Row& row_of(const Suspect& suspect) const { return findings_.rows[suspect.row]; }
  std::string judge_name() const { return original_ ? "the golden model" : options_.against; }

  /// The verdict's main clause, if the check fails.
  std::optional<std::string> find_failure() {
    const bool holds = report_.error <= report_.tolerance;
    // Within a budget, a lowered layer may have any error of its own.
    const SharedSuspect wrong = holds && stated_tolerance_ ? findings_.first_wrong_unrounded : findings_.first_wrong;
    SharedSuspect special;
    if (findings_.first_special) {
      const std::optional<Culprit> first = special_node(*findings_.first_special);
      report_.first_special = describe_special(*findings_.first_special, first);
      if (first && first->special == Special::Overflow) special = findings_.first_special;
    } else if (walk_.rounding().has_float16() && !original_) {
      if (std::optional<std::string> failure = find_hidden_overflow()) return failure;
    }
    for (const Findings::Output& output : findings_.outputs) {
      if (output.special && (!special || output.special->row < special->row)) special = output.special;
    }
    if (special && (!wrong || special->row <= wrong->row)) {
      culprit_ = special_node(*special);
      if (culprit_ || special != wrong) return blame_special(*special);
    }
    if (wrong) return blame_wrong(*wrong);
    return holds ? std::nullopt : std::optional(blame_sum());
  }

  /// Our kernels compute float16 in float32, so a value that they do not store may overflow only in other runtimes.
  /// That, like one to negative infinity, fails the check only if an output is infinite.
  std::optional<std::string> find_hidden_overflow() {
    Names outputs;
    for (const Port& output : wiring_.graph().outputs) outputs.push_back(output.name);
    const std::optional<Culprit> first =
        special_node({0, wiring_.piece(std::move(outputs), findings_.start), findings_.start});
    if (!first || first->special != Special::Overflow) return std::nullopt;
    report_.first_special = fmt::format("{} at {}", name_of(first->special), first->node);
    const auto output =
        std::ranges::find_if(findings_.rows, [](const Row& row) { return row.is_output && !row.special.empty(); });
    if (output == findings_.rows.end()) return std::nullopt;
    culprit_ = first;
    return blame_special({static_cast<size_t>(output - findings_.rows.begin())});
  }

  std::optional<Culprit> special_node(const Suspect& suspect) const {
    if (suspect.piece.nodes.empty()) return std::nullopt;
    return Search(setup_, judge_, walk_.rounding()).first_special(wiring_, suspect.piece, suspect.values);
  }

  std::string describe_special(const Suspect& suspect, const std::optional<Culprit>& culprit) const {
    const Row& row = row_of(suspect);
    if (culprit) return fmt::format("{} at {}", name_of(culprit->special), culprit->node);
    return fmt::format("{} {}", row.special,
                       row.nodes.empty() ? fmt::format("in input '{}'", row.tensor) : "at " + row.nodes.back());
  }

  void accuse(const Suspect& suspect) {
    report_.row = suspect.row;
    report_.node = culprit_ ? culprit_->node : main_node(wiring_, suspect.piece);
    report_.nodes = culprit_ ? culprit_->nodes : row_of(suspect).nodes;
    if (culprit_) report_.rewrite = culprit_->rewrite;
  }

  std::string blame_special(const Suspect& suspect) {
    accuse(suspect);
    return fmt::format("the fault begins with {}{}", describe_special(suspect, culprit_),
                       culprit_ ? ", as the model itself computes it" : "");
  }

  /// Sets the culprit, unless the suspect is right when it is compiled by itself and from the model's inputs.
  void narrow(const Suspect& suspect) {
    const Row& row = row_of(suspect);
    const Setup same = setup_.on(row.engine);
    const double least = row.own_error.value_or(0) / 2;
    culprit_ = Search(same, judge_, walk_.rounding()).narrow(wiring_, suspect.piece, suspect.values, least);
    if (culprit_ || !row.is_wrong()) return;
    const Piece from_start = wiring_.piece(suspect.piece.outputs, findings_.start);
    culprit_ = Search(setup_, judge_, walk_.rounding()).narrow(wiring_, from_start, findings_.start, least);
  }

  std::string blame_wrong(const Suspect& suspect) {
    const Row& row = row_of(suspect);
    narrow(suspect);
    // An overflow inside a kernel may end as a finite number.
    if (std::optional<Culprit> inner = special_node(suspect); inner && inner->special == Special::Overflow) {
      culprit_ = std::move(inner);
      report_.first_special = describe_special(suspect, culprit_);
      return blame_special(suspect);
    }
    accuse(suspect);
    std::string text = culprit_ ? located(*culprit_) : "the kernel of " + report_.node;
    if (report_.nodes.size() > 1 && culprit_) text += fmt::format(", as one of {} nodes,", report_.nodes.size());
    text += fmt::format(" is wrong on {}{}", row.engine, row.precision.empty() ? "" : " in " + row.precision);
    if (!report_.rewrite.empty()) text += fmt::format(" after the rewrite '{}'", report_.rewrite);
    const double error = culprit_ ? culprit_->error : row.own_error.value_or(0);
    text += std::isinf(error) && !row.special.empty() ? fmt::format(", where it gives {}", row.special)
                                                      : fmt::format(", with an error of its own of {:.1e}", error);
    text += worst_loss(suspect.piece);
    return culprit_ ? text : text + ", though it is right when compiled alone";
  }

  /// The clause on the tensor that the piece's quantisers harm most, if it has any.
  std::string worst_loss(const Piece& piece) const {
    Names rounded;
    for (const int index : wiring_.data_nodes(piece)) {
      const Node& node = wiring_.node(index);
      if (culprit_ && std::ranges::count(culprit_->nodes, node.label()) == 0) continue;
      const auto by_readers = std::bind_front(&Quantisers::is_rounded_by_readers, &quantisers_);
      if (is_layer(node)) std::ranges::copy_if(node.inputs, std::back_inserter(rounded), by_readers);
      std::ranges::copy_if(node.outputs, std::back_inserter(rounded), std::not_fn(by_readers));
    }
    std::erase_if(rounded, [&](const std::string& name) { return !findings_.losses.contains(name); });
    if (rounded.empty()) return "";
    const std::string name =
        std::ranges::max(rounded, {}, [&](const std::string& each) { return findings_.losses.at(each).error; });
    const Losses& losses = findings_.losses.at(name);
    return fmt::format(", and quantising '{}' clips {} and zeroes {}", name, percent(losses.clipped),
                       percent(losses.zeroed));
  }

  /// For an output that is too far off, though no kernel is wrong by itself.
  std::string blame_sum() {
    const Findings::Output& output = *std::ranges::max_element(findings_.outputs, {}, &Findings::Output::error);
    std::string text = fmt::format("output '{}' differs from {} by {:.1e}, where {:.1e} is allowed", output.name,
                                   judge_name(), output.error, report_.tolerance);
    if (!findings_.worst) return text;
    const Suspect& worst = *findings_.worst;
    if (!original_) narrow(worst);
    accuse(worst);
    text += fmt::format("; the largest own error is {:.1e}, at {}{}",
                        culprit_ ? culprit_->error : row_of(worst).own_error.value_or(0),
                        culprit_ ? located(*culprit_) : report_.node, worst_loss(worst.piece));
    const auto crossing =
        std::ranges::find_if(findings_.rows, [&](const Row& row) { return row.error > report_.tolerance; });
    if (crossing != findings_.rows.end() && !crossing->nodes.empty() && &*crossing != &row_of(worst))
      text += fmt::format(", and the error first passes the tolerance at {}", crossing->nodes.back());
    return text;
  }

  std::string success() const {
    const std::string special =
        report_.first_special.empty() ? "" : fmt::format("; {} reaches no output", report_.first_special);
    return fmt::format("the outputs are within {:.1e} of {}, where {:.1e} is allowed{}", report_.error, judge_name(),
                       report_.tolerance, special);
  }

  std::string unmeasured() const {
    std::vector<std::string> gaps;
    bool is_quantised = false;
    for (const Node& outer : model_.graph().nodes) {
      for_each_inside(outer, [&](const Node& node) {
        is_quantised |= is_quantiser(node) || node.op == "DequantizeLinear" || node.op == "MatMulNBits";
      });
    }
    if (is_quantised && !original_)
      gaps.emplace_back("what quantising the file has cost, which needs the golden model");
    if (!original_ && options_.against != "reference" &&
        std::ranges::count(findings_.rows, options_.against, &Row::engine) > 0)
      gaps.push_back(fmt::format("faults that {} has as its own judge too", options_.against));
    if (!options_.random_inputs.empty())
      gaps.push_back(
          fmt::format("the error on real data, since '{}' was random", fmt::join(options_.random_inputs, "', '")));
    for (const std::string& gap : findings_.gaps) {
      if (std::ranges::count(gaps, gap) == 0) gaps.push_back(gap);
    }
    return gaps.empty() ? "" : fmt::format("; not measured: {}", fmt::join(gaps, ", and "));
  }

  // Each member may refer to those above it.
  Session& model_;
  const CheckOptions& options_;
  Setup setup_;
  Setup judge_;
  std::optional<Graph> original_;
  Wiring own_wiring_;
  std::optional<Wiring> original_wiring_;
  const Wiring& wiring_;  // Of what the judge runs.
  Quantisers quantisers_;
  std::optional<double> stated_tolerance_;
  Walk walk_;
  Findings findings_;
  std::optional<Culprit> culprit_;
  CheckReport report_;
};

}  // namespace
}  // namespace fusewright::checking

fusewright::CheckReport fusewright::check(const Model& model, const AnyFeed& feed, const CheckOptions& options) {
  Session& session = *model.session();
  return session.naming_source([&] {
    if (options.tolerance && (*options.tolerance <= 0 || !std::isfinite(*options.tolerance)))
      fail("the tolerance must be a positive number, given {}", *options.tolerance);
    if (options.golden && options.reduce)
      fail("a model is reduced against its own nodes, and not against a golden one");
    if (options.reduce) checking::require_room_to_reduce(*options.reduce, session.source());
    return checking::Inquiry(session, feed, options).conclude();
  });
}
