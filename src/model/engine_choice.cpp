#include "model/engine_choice.h"

#include <algorithm>
#include <ranges>

#include "flow/stand_in_scope.h"
#include "fusewright/device.h"
#include "graph/content_hash.h"
#include "model/engine_table.h"
#include "model/judge.h"
#include "model/layer_timing.h"
#include "model/placement.h"
#include "model/tuner.h"
#include "precision/accuracy.h"

namespace fusewright {
namespace {

/// Engines sum in different orders, but none that is in float32 differs by more.
constexpr double kMostErrorOfFloat32 = 1e-3;
/// For inputs that were not seen, an error counts this many times.
constexpr double kMargin = 2;
/// What is not this much faster than the native engine is so by chance.
constexpr double kLeastGain = 1.02;
/// A mix is made of up to this many parts of the model, and of engines that take at most so many times the best time.
constexpr int64_t kParts = 8;
constexpr double kMostLagInMix = 2;

using SecondsByNode = std::map<std::string, double, std::less<>>;

std::vector<Tensor> tensors_of(const std::vector<AnyValue>& values) {
  std::vector<Tensor> tensors;
  for (const AnyValue& value : values) {
    if (const auto* const tensor = std::get_if<Tensor>(&value)) tensors.push_back(*tensor);
    if (const auto* const items = std::get_if<std::vector<Tensor>>(&value))
      tensors.insert(tensors.end(), items->begin(), items->end());
  }
  for (Tensor& tensor : tensors) {
    if (!tensor.device().is_cpu()) tensor = copy_to({}, tensor);
  }
  return tensors;
}

class Contest {
 public:
  Contest(Graph graph, const Options& options)
      : graph_(std::move(graph)),
        options_(options),
        base_(options.plan.value_or(PrecisionPlan{.other_layers = options.precision.value_or(Precision::Float32)})),
        progress_(options.tuning ? options.tuning->poll : options.poll) {
    graph_.assigned_inputs.clear();
    base_.model_hash = content_hash(graph_);
    base_.engines = {"native"};
    exact_ = open({.engines = base_.engines});
    if (options.tuning) {
      samples_ = gather_samples(*options.tuning, exact_->signature());
    } else {
      add_random_inputs(exact_->signature(), {}, samples_.emplace_back(Sample{"the example", options.example}).feed);
    }
  }

  PrecisionPlan winner() {
    progress_.begin("compiling for each engine");
    enter(base_, false);
    // Pins are for the native engine's precisions.
    for (const std::string& engine : engine_names()) {
      if (!options_.tuning || options_.tuning->pins.empty()) enter_engine(engine);
    }
    if (entrants_.size() == 1) return base_;
    progress_.begin("timing each engine");
    time_entrants();
    progress_.begin("timing a mix");
    if (const std::optional<PrecisionPlan> mixed = mix(); mixed && enter(*mixed)) time_entrants();

    progress_.begin("checking errors");
    const double native_seconds = entrants_.front().seconds;
    const double native_error = entrants_.front().error;
    std::ranges::stable_sort(entrants_, {}, &Entrant::seconds);
    for (Entrant& entrant : entrants_) {
      if (entrant.seconds * kLeastGain > native_seconds) break;
      if (!options_.tuning || entrant.plan.layers.empty()) {
        if (entrant.error <= std::max(kMostErrorOfFloat32, kMargin * native_error)) return entrant.plan;
      } else if (const double error = judged_error(entrant); kMargin * error <= options_.tuning->tolerance) {
        entrant.plan.check->error = error;
        entrant.plan.check->speed_up *= native_seconds / entrant.seconds;
        return entrant.plan;
      }
    }
    return base_;
  }

 private:
  struct Entrant {
    PrecisionPlan plan;
    std::shared_ptr<Session> session;
    /// Of its outputs on the typical sample.
    double error;
    double seconds = 0;
  };

  std::unique_ptr<Session> open(const PrecisionPlan& plan, std::optional<Clustering> clustering = {}) const {
    Options options = trial_options(options_);
    options.plan = plan;
    options.seed = options.seed.value_or(0);
    if (clustering) options.clustering = *clustering;
    return std::make_unique<Session>("", graph_, options);
  }

  Call typical_call(const Session& session) const { return session.signature().check(typical_feed(samples_)); }

  /// Whether the other engines that the plan names do their part of the call, rather than leave it to the native one.
  bool runs_as_named(const PrecisionPlan& plan, Session& session) const {
    bool is_taken = false;
    const flow::StandInScope scope([&](const flow::TakenCall& /*call*/) { is_taken = true; });
    const flow::Observation run = session.observe(typical_call(session));
    const std::vector<PlacedNode> placed = placed_nodes(run.bindings());
    return !is_taken && std::ranges::all_of(plan.engines, [&](const std::string& engine) {
      return engine == "native" || std::ranges::count(placed, engine, &PlacedNode::engine) > 0;
    });
  }

  /// False if it may fail and does, as an engine that is not installed.
  bool enter(const PrecisionPlan& plan, bool may_fail = true) {
    progress_.step();
    if (references_.empty()) references_ = tensors_of(exact_->run_any(typical_call(*exact_)));
    try {
      std::unique_ptr<Session> session = open(plan);
      if (may_fail && !runs_as_named(plan, *session)) return false;
      const Accuracy accuracy = measure_accuracy(tensors_of(session->run_any(typical_call(*session))), references_);
      entrants_.push_back({plan, std::move(session), accuracy.error.value_or(0)});
      return true;
    } catch (const Error&) {
      if (!may_fail) throw;
      return false;
    }
  }

  void enter_engine(const std::string& engine) {
    if (engine == "native" || engine == "reference" || is_experimental(engine, exact_->settings())) return;
    PrecisionPlan plan = base_;
    plan.engines = {engine};
    if (!enter(plan) || !options_.tuning) return;
    // The search cannot see into another engine, but that may keep the budget in bf16 throughout.
    Session& session = *entrants_.back().session;
    if (std::ranges::count(session.lower_precisions(), Precision::BFloat16) == 0) return;
    plan.layers.clear();
    for (const auto& [label, precision] : session.observe(typical_call(session)).layers())
      plan.layers[label] = {Precision::BFloat16};
    enter(plan);
  }

  void time_entrants() {
    std::vector<Trial> trials;
    trials.reserve(entrants_.size());
    for (const Entrant& entrant : entrants_) trials.push_back({entrant.session, typical_call(*entrant.session)});
    for (size_t index = 0; const double seconds : time_in_turns(trials, progress_))
      entrants_[index++].seconds = seconds;
  }

  /// The labels in each cluster when the plan is cut into parts, and each label's even share of its cluster's time.
  struct Parts {
    std::vector<std::vector<std::string>> labels;
    SecondsByNode seconds;
  };

  Parts time_parts(const PrecisionPlan& plan, int64_t most_nodes) {
    constexpr int kRuns = 5;
    const std::unique_ptr<Session> session = open(plan, Clustering{.maximum_nodes = most_nodes});
    const Call call = typical_call(*session);
    const flow::Observation first = session->observe(call);
    Parts parts;
    std::map<std::string, size_t> cluster_of;
    for (const PlacedNode& placed : placed_nodes(first.bindings())) {
      parts.labels.resize(*placed.cluster + 1);
      cluster_of[parts.labels.back().emplace_back(placed.node->label())] = *placed.cluster;
    }
    std::vector<double> least(parts.labels.size(), std::numeric_limits<double>::infinity());
    for (int run = 0; run < kRuns; ++run) {
      progress_.step();
      std::vector<double> seconds(least.size());
      for (const KernelProfile& kernel : session->profile(call)) {
        const auto known =
            std::ranges::find_if(kernel.nodes, [&](const auto& label) { return cluster_of.contains(label); });
        if (known != kernel.nodes.end()) seconds[cluster_of[*known]] += kernel.seconds;
      }
      std::ranges::transform(least, seconds, least.begin(), std::ranges::min);
    }
    for (const auto& [label, cluster] : cluster_of)
      parts.seconds[label] = least[cluster] / static_cast<double>(parts.labels[cluster].size());
    return parts;
  }

  /// Gives each part of the model to the engine that is fastest on it. Nothing if that is always the same.
  std::optional<PrecisionPlan> mix() {
    const double best = std::ranges::min(entrants_ | std::views::transform(&Entrant::seconds));
    std::map<std::string, const PrecisionPlan*> rivals;  // An engine's first plan has the native engine's precisions.
    for (const Entrant& entrant : entrants_ | std::views::drop(1)) {
      if (entrant.seconds <= kMostLagInMix * best) rivals.emplace(entrant.plan.engines[0], &entrant.plan);
    }
    if (rivals.empty()) return std::nullopt;
    Session& whole = *entrants_[1].session;
    const int64_t most_nodes = std::ssize(placed_nodes(whole.observe(typical_call(whole)).bindings())) / kParts + 1;
    const Parts native = time_parts(base_, most_nodes);
    std::map<std::string, SecondsByNode> seconds{{"native", native.seconds}};
    for (const auto& [engine, plan] : rivals) seconds[engine] = time_parts(*plan, most_nodes).seconds;

    PrecisionPlan mixed = base_;
    std::set<std::string> used;
    for (const std::vector<std::string>& part : native.labels) {
      const auto cost = [&](auto& engine) {
        double sum = 0;
        for (const std::string& label : part) sum += engine.second[label];
        return sum;
      };
      const std::string& fastest = std::ranges::min_element(seconds, {}, cost)->first;
      const bool is_new = used.insert(fastest).second;
      if (fastest == "native") continue;
      if (is_new) mixed.engines.push_back(fastest);
      for (const std::string& label : part) mixed.placement[label] = fastest;
    }
    return used.size() > 1 ? std::optional(mixed) : std::nullopt;
  }

  /// The worst over all samples, as the search judges it.
  double judged_error(const Entrant& entrant) {
    if (!judge_) judge_.emplace(*exact_, samples_, options_.tuning->metric, nullptr, progress_);
    return judge_->worst_error(*entrant.session);
  }

  Graph graph_;
  const Options& options_;
  PrecisionPlan base_;
  Progress progress_;
  std::unique_ptr<Session> exact_;  // Native, in float32.
  std::vector<Sample> samples_;
  std::vector<Tensor> references_;
  std::optional<Judge> judge_;
  std::vector<Entrant> entrants_;  // The native engine is first, until they are sorted.
};

}  // namespace

bool asks_for_choice(const Options& options) {
  const bool is_asked = std::ranges::count(options.engines, "auto") > 0;
  if (is_asked && options.engines.size() > 1) fail("'auto' chooses among all engines, so name no other beside it");
  return is_asked;
}

PrecisionPlan choose_engines(const Graph& graph, const Options& options) { return Contest(graph, options).winner(); }

}  // namespace fusewright
