#include "check/walk.h"

#include <cmath>

#include "base/numbers.h"
#include "check/conditioning.h"
#include "check/output_parts.h"
#include "ops/random.h"
#include "precision/accuracy.h"

namespace fusewright::checking {
namespace {

using Row = CheckReport::Row;

/// A long sum in float32 is off by several bits of its terms.
constexpr double kLastBits = 16;
/// Inputs that are further off than this may hide a second fault, as zeros or NaN do.
constexpr double kSpoilt = 0.1;

const std::string& name_to_pin(const Node& node) { return node.name.empty() ? node.outputs[0] : node.name; }

/// Null if there is none.
const Node* first_random_node(const Wiring& wiring, const Piece& piece) {
  const Node* found = nullptr;
  for (const int index : piece.nodes) {
    for_each_inside(wiring.node(index), [&](const Node& node) {
      if (found == nullptr && ops::is_random(node)) found = &node;
    });
  }
  return found;
}

/// A converted model may hold in float16 what its original has in float32.
AnyValue in_type(const AnyValue& value, std::optional<DType> type) {
  const auto* const tensor = std::get_if<Tensor>(&value);
  return tensor != nullptr && type && is_float(*type) && is_float(tensor->type()) ? converted(*tensor, *type) : value;
}

AnyValue in_type_of(const AnyValue& value, const AnyValue& model) { return in_type(value, port_of("", model).type); }

/// An earlier fault may have made inputs that the nodes refuse, such as an index out of range.
std::optional<Values> unless_refused(const std::function<Values()>& run) try { return run(); } catch (const Error&) {
  return std::nullopt;
}

}  // namespace

Walk::Walk(Session& model, const Wiring& judged, const Quantisers& quantisers, const Setup& setup, const Setup& judge,
           std::optional<double> tolerance)
    : model_(model),
      wiring_(judged),
      quantisers_(quantisers),
      setup_(setup),
      judge_(judge),
      tolerance_(tolerance),
      rounding_(model.graph(), layers()),
      frontier_(judged) {}

Findings Walk::follow(const Values& feed) {
  begin(on_cpu(feed));
  // What quantising costs lies in the file, and fusion would only blur it. The outputs are still the shipped plan's.
  if (is_golden()) Runner(model_.graph(), setup_.on_cpu("native", setup_.precisions), Trace({}, 0)).watch(feed, *this);
  finish(run(model_, feed));
  for (const auto& [engine, reason] : stand_ins())
    findings_.gaps.push_back(fmt::format("{} where native stood in for it, since {}", engine, reason));
  return std::move(findings_);
}

void Walk::begin(const Values& feed) {
  for (const Port& output : wiring_.graph().outputs) {
    std::optional<Piece> assembly = assembly_of(wiring_, output.name);
    if (!assembly) continue;
    for (const std::string& part : assembly->inputs) part_shapes_[part];
    for (const int node : wiring_.data_nodes(*assembly)) {
      const std::string& name = wiring_.node(node).outputs[0];
      if (std::optional<Piece> inner = assembly_of(wiring_, name)) assemblies_.emplace(name, std::move(*inner));
    }
  }
  for (const Port& input : wiring_.graph().inputs) {
    if (!wiring_.is_data(input.name)) continue;
    const auto given = feed.find(input.name);
    if (given == feed.end() && !input.is_optional) fail("the golden model has another input, '{}'", input.name);
    const AnyValue value = given == feed.end() ? AnyValue() : in_type(given->second, input.type);
    mine_[input.name] = golden_[input.name] = findings_.start[input.name] = value;
    histories_[input.name] = {};
    note(input.name, value);
    if (is_grave(special_in(value)) || quantisers_.is_quantised(input.name)) {
      const Piece itself{{}, {input.name}, {input.name}};
      Row row = row_of(input.name, value, itself);
      row.kernel = "input";
      row.error = 0;
      add_row(std::move(row), itself, value, mine_);
    }
  }
}

void Walk::take(const std::string& kernel, Values values) {
  model_.settings().poll();
  status_.update([&] { return fmt::format("checking: row {}", findings_.rows.size()); });
  Values shown;
  for (auto& [name, value] : values) {
    auto paired = is_golden() ? quantisers_.as_original(name, value) : std::pair(name, std::move(value));
    if (paired && frontier_.awaits(paired->first) && wiring_.is_data(paired->first) && !mine_.contains(paired->first))
      shown.insert(std::move(*paired));
  }
  const Names names = in_order(wiring_, shown);
  if (share_work(names)) {
    compare(kernel, std::move(shown));
    return;
  }
  for (const std::string& name : names) compare(kernel, {{name, shown.at(name)}});
}

bool Walk::share_work(const Names& names) const {
  std::set<std::string_view> earlier;
  std::set<int> costly;
  const auto is_given = [&](std::string_view name) { return mine_.contains(name) || earlier.contains(name); };
  for (const std::string& name : names) {
    for (const int node : wiring_.data_nodes(wiring_.piece({name}, is_given))) {
      const Node& shared = wiring_.node(node);
      if ((is_layer(shared) || shared.outputs.size() > 1) && !costly.insert(node).second) return true;
    }
    earlier.insert(name);
  }
  return false;
}

Names Walk::extras(const Piece& piece) const {
  std::set<std::string> names;
  const auto add_sizes = [&](std::string_view name) {
    for (const int reader : wiring_.readers(name)) {
      const Node& node = wiring_.node(reader);
      if (reads_shape(node) && frontier_.awaits(node.outputs[0])) names.insert(node.outputs[0]);
    }
  };
  std::ranges::for_each(piece.inputs, add_sizes);
  for (const int node : wiring_.data_nodes(piece)) {
    for (const std::string& name : wiring_.node(node).outputs) {
      if (name.empty()) continue;
      add_sizes(name);
      if (part_shapes_.contains(name) || (quantisers_.is_quantised(name) && !findings_.losses.contains(name)))
        names.insert(name);
    }
  }
  for (const std::string& name : piece.outputs) names.erase(name);
  return {names.begin(), names.end()};
}

void Walk::compare(const std::string& kernel, Values shown) {
  const Names names = in_order(wiring_, shown);
  const Names others = extras(wiring_.piece(names, mine_));
  Names wanted = names;
  wanted.insert(wanted.end(), others.begin(), others.end());
  const Piece piece = wiring_.piece(std::move(wanted), mine_);

  Runner judge(wiring_, piece, golden_, judge_);
  Values expected = judge.run(golden_);
  if (is_golden()) {
    for (auto& [name, value] : shown) value = in_type_of(value, expected.at(name));
  }
  const std::vector<Trial> trials = trials_of(piece, judge, shown, expected);
  for (const std::string& name : others) {
    const bool is_new = !findings_.losses.contains(name);
    note(name, expected.at(name));
    // A quantised tensor has a row for its losses, though no kernel stores it.
    if (is_new && findings_.losses.contains(name))
      findings_.rows.push_back(row_of(name, expected.at(name), {{wiring_.producer(name)}}));
  }

  std::vector<Piece> pieces;
  pieces.reserve(names.size());
  for (const std::string& name : names) pieces.push_back(wiring_.piece({name}, mine_));
  for (const Piece& behind : pieces) {
    const std::string& name = behind.outputs[0];
    AnyValue& value = shown.at(name);
    AnyValue& golden = expected.at(name);
    note(name, golden);
    Row row = row_of(name, golden, behind);
    row.kernel = kernel.empty() ? "cluster" : kernel;
    row.type = describe_value(value);
    const Values* inputs = &mine_;
    if (const Node* const random = first_random_node(wiring_, behind)) {
      findings_.gaps.push_back(fmt::format("the kernel of {}, which draws random numbers", random->label()));
      golden = value;
    } else if (is_golden() && !has_same_form(value, golden) && !row.is_output &&
               cuts_alike(wiring_, behind, mine_, golden_)) {
      value = golden;  // The two files mean different things by this name.
    } else {
      row.error = error_of(value, golden);
      inputs = &add_own_error(row, behind, trials, expected);
    }
    add_row(std::move(row), behind, value, *inputs);
  }

  for (const std::string& name : piece.outputs) {
    if (shown.contains(name)) {
      mine_[name] = shown.at(name);
    } else if (!wiring_.is_data(name)) {
      mine_[name] = findings_.start[name] = (trials.empty() ? expected : trials[0].judged).at(name);
    } else {
      continue;
    }
    golden_[name] = expected.at(name);
    if (!frontier_.awaits(name)) continue;
    for (const std::string& done : frontier_.pass(name)) {
      if (findings_.start.contains(done)) continue;
      mine_.erase(done);
      golden_.erase(done);
      histories_.erase(done);
    }
  }
}

std::vector<Walk::Trial> Walk::trials_of(const Piece& piece, Runner& judge, const Values& shown,
                                         const Values& expected) {
  if (std::ranges::all_of(piece.inputs,
                          [&](const std::string& name) { return is_same(mine_.at(name), golden_.at(name)); }))
    return {{&mine_, shown, expected}};
  bool is_spoilt = false;
  bool is_lost = false;
  for (const std::string& name : piece.inputs) {
    const auto history = histories_.find(name);
    if (history == histories_.end() || is_golden()) continue;
    is_spoilt |= history->second.error > kSpoilt;
    is_lost |= history->second.special && std::isinf(history->second.error);
  }
  std::vector<Trial> trials;
  if (!is_lost) {
    const auto run_judge = [&] {
      return cuts_alike(wiring_, piece, mine_, golden_) ? judge.run(mine_)
                                                        : Runner(wiring_, piece, mine_, judge_).run(mine_);
    };
    std::optional<Values> judged = unless_refused(run_judge);
    // Rounding has moved the inputs onto a pole, such as 0 / 0, which neither run meets. That says nothing of the
    // kernel.
    const auto is_at_pole = [&](const auto& entry) {
      const auto& [name, result] = entry;
      return special_in(judged->at(name)) != Special::None && special_in(result) == Special::None &&
             special_in(expected.at(name)) == Special::None;
    };
    if (judged && !is_golden() && std::ranges::any_of(shown, is_at_pole)) {
      is_spoilt = true;
    } else if (judged) {
      trials.push_back({&mine_, shown, std::move(*judged)});
    }
  }
  if (is_spoilt && !piece.nodes.empty()) {
    const Setup same = setup_.on(engine_of(wiring_.node(piece.nodes.back())));
    if (std::optional<Values> results =
            unless_refused([&] { return Runner(wiring_, piece, golden_, same).run(golden_); }))
      trials.push_back({&golden_, std::move(*results), expected});
  }
  return trials;
}

const Values& Walk::add_own_error(Row& row, const Piece& behind, std::span<const Trial> trials,
                                  const Values& expected) const {
  const std::string& name = row.tensor;
  const double usual_bound = row.bound;
  const Values* worst = &mine_;
  for (const auto& [inputs, results, judged] : trials) {
    const AnyValue& result = results.at(name);
    double error = error_of(result, judged.at(name));
    // One scale across a concatenation may lose a small part.
    if (is_golden() && has_same_form(result, expected.at(name)))
      error = std::max(error, part_error(name, result, judged.at(name), expected));
    double bound = usual_bound;
    if (error > bound && !is_grave(special_in(result)))
      bound = std::max(bound, kLastBits * sensitivity(wiring_, behind, *inputs, judged.at(name), judge_));
    if (row.own_error && std::pair(row.is_wrong(), *row.own_error) >= std::pair(error > bound, error)) continue;
    row.own_error = error;
    row.bound = bound;
    worst = inputs;
  }
  return *worst;
}

Row Walk::row_of(const std::string& name, const AnyValue& value, const Piece& piece) const {
  Row row{.tensor = name, .type = describe_value(value)};
  std::set<std::string_view> precisions;
  for (const int index : wiring_.data_nodes(piece)) {
    const Node& node = wiring_.node(index);
    row.nodes.push_back(node.label());
    if (!is_golden()) row.engine = engine_of(node);
    if (is_layer(node)) row.layers.push_back(name_to_pin(node));
    if (const auto layer = layers().find(node.label()); layer != layers().end())
      precisions.insert(fusewright::name_of(layer->second));
  }
  row.precision = fmt::to_string(fmt::join(precisions, ", "));
  const double explained = rounding_.bound(wiring_, piece, mine_, value);
  row.bound = is_discrete(value) ? explained : std::max(explained, tolerance_.value_or(0));
  if (is_golden()) row.bound = INFINITY;
  if (const auto losses = findings_.losses.find(name); losses != findings_.losses.end()) {
    row.clipped = losses->second.clipped;
    row.zeroed = losses->second.zeroed;
  }
  row.to_pin = row.layers;
  if (quantisers_.is_quantised(name) && !quantisers_.is_rounded_by_readers(name)) {
    // A tensor stays quantised while any node beside it is.
    if (!piece.nodes.empty() && !is_layer(wiring_.node(piece.nodes.back())))
      row.to_pin.push_back(name_to_pin(wiring_.node(piece.nodes.back())));
    for (const int reader : wiring_.readers(name)) row.to_pin.push_back(name_to_pin(wiring_.node(reader)));
  }
  row.is_output = std::ranges::count(wiring_.graph().outputs, name, &Port::name) > 0;
  return row;
}

void Walk::add_row(Row row, const Piece& piece, const AnyValue& value, const Values& inputs) {
  const auto suspect = std::make_shared<Suspect>(Suspect{findings_.rows.size(), piece});
  // Indices answer for their own error too, since a cluster does not show the floats behind them.
  History history{row.error.value_or(0), (is_discrete(value) ? row.own_error : row.error).value_or(0), nullptr,
                  suspect->row};
  const Special special = special_in(value);
  for (const std::string& name : piece.inputs) {
    suspect->values.emplace(name, inputs.at(name));
    if (!wiring_.is_data(name)) continue;
    const History& before = histories_.at(name);
    if (is_discrete(value)) history.judged_error = std::max(history.judged_error, before.judged_error);
    if (is_grave(special) && !history.special) history.special = before.special;
  }
  if (is_grave(special) && !history.special) history.special = suspect;
  row.special = name_of(piece.nodes.empty() && special == Special::Overflow ? Special::Infinity : special);

  if (!findings_.first_special) findings_.first_special = history.special;
  if (row.is_wrong() && !findings_.first_wrong) findings_.first_wrong = suspect;
  if (row.is_wrong() && row.precision.empty() && !findings_.first_wrong_unrounded)
    findings_.first_wrong_unrounded = suspect;
  if (row.own_error > (findings_.worst ? findings_.rows[findings_.worst->row].own_error : 0.0))
    findings_.worst = suspect;
  histories_[row.tensor] = history;
  findings_.rows.push_back(std::move(row));
}

void Walk::note(const std::string& name, const AnyValue& value) {
  const auto* const tensor = std::get_if<Tensor>(&value);
  if (tensor != nullptr && part_shapes_.contains(name)) part_shapes_[name] = tensor->shape();
  if (const std::optional<Losses> losses = quantisers_.losses(name, value)) findings_.losses[name] = *losses;
}

double Walk::part_error(const std::string& name, const AnyValue& value, const AnyValue& golden, Values sizes) const {
  const auto assembly = assemblies_.find(name);
  if (assembly == assemblies_.end() || !has_same_form(value, golden) || is_same(value, golden)) return 0;
  sizes.insert(golden_.begin(), golden_.end());
  return worst_part_error(wiring_, assembly->second, part_shapes_, std::move(sizes), std::get<Tensor>(value),
                          std::get<Tensor>(golden));
}

void Walk::finish(const std::vector<AnyValue>& outputs) {
  const std::vector<Port>& ports = wiring_.graph().outputs;
  if (ports.size() != outputs.size()) fail("the golden model has {} outputs, not {}", ports.size(), outputs.size());
  Values given;
  for (size_t index = 0; index < ports.size(); ++index) {
    // An original's outputs pair by name, or else by position.
    const std::vector<Port>& own = model_.graph().outputs;
    const auto namesake = std::ranges::find(own, ports[index].name, &Port::name);
    given.emplace(ports[index].name, outputs[namesake == own.end() ? index : namesake - own.begin()]);
  }
  Values unseen = given;
  std::erase_if(unseen, [&](const auto& entry) { return mine_.contains(entry.first); });
  if (!unseen.empty()) compare("", std::move(unseen));
  for (const auto& [name, value] : given) {
    const double error = output_error(name, in_type_of(value, golden_.at(name)));
    findings_.outputs.push_back({name, error, histories_[name].special});
  }
}

double Walk::output_error(const std::string& name, const AnyValue& value) {
  const AnyValue& golden = golden_.at(name);
  if (!has_same_form(value, golden)) return INFINITY;
  const History& history = histories_[name];
  // A near tie may go either way, so indices are judged on the floats behind them.
  if (is_discrete(value) && is_same(value, mine_.at(name)) && !is_golden()) return history.judged_error;
  const auto* const tensor = std::get_if<Tensor>(&value);
  if (tensor == nullptr || is_discrete(value)) return error_of(value, golden);

  const Accuracy accuracy = measure_accuracy(*tensor, std::get<Tensor>(golden), "");
  if (!accuracy.error) findings_.gaps.push_back(fmt::format("output '{}', which{}", name, accuracy.caveats.front()));
  const double error = std::max(accuracy.error.value_or(0), part_error(name, value, golden, {}));
  if (history.row && findings_.rows[*history.row].error) findings_.rows[*history.row].error = error;
  return error;
}

}  // namespace fusewright::checking
