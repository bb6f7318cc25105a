#include "model/session.h"

#include <algorithm>
#include <chrono>
#include <random>

#include "base/thread_pool.h"
#include "device/device.h"
#include "graph/content_hash.h"
#include "model/engine_table.h"
#include "model/foreign_ops.h"

namespace fusewright {
namespace {

constexpr auto kPollInterval = std::chrono::milliseconds(20);
constexpr int kMostThreads = 1024;

int checked_threads(const Options& options) {
  if (options.threads && (*options.threads < 1 || *options.threads > kMostThreads)) {
    fail("threads must be between 1 and {}, given {}", kMostThreads, *options.threads);
  }
  return options.threads.value_or(available_threads());
}

Trace make_trace(const Options& options) {
  if (options.rewrite_limit && *options.rewrite_limit < 0) {
    fail("the rewrite limit must not be negative, given {}", *options.rewrite_limit);
  }
  const Trace::Sink print = [](std::string_view text) { fmt::print(stderr, "{}", text); };
  return {options.print_passes ? print : nullptr, options.rewrite_limit};
}

EngineSettings make_settings(const Options& options) {
  EngineSettings settings{checked_threads(options), options.cache, options.cache_dir, options.warm_cache};
  const DeviceChoice choice = parse_device(options.device);
  settings.device = choice.device;
  settings.architecture = choice.architecture;
  if (!options.poll) return settings;
  settings.poll = [poll = options.poll] {
    thread_local std::chrono::steady_clock::time_point due;
    const auto now = std::chrono::steady_clock::now();
    if (now < due) return;
    due = now + kPollInterval;
    poll();
  };
  return settings;
}

/// A CPU rounds only the weights to fp16, and a GPU both operands, so an error that was checked on one does not hold
/// on the other.
std::vector<Precision> usable_precisions(std::vector<Precision> available, const PrecisionPlan& plan,
                                         const EngineSettings& settings) {
  const bool is_checked_on_cpu = plan.check && plan.check->instruction_set.find("sm_") == std::string::npos;
  if (is_checked_on_cpu && !settings.device.is_cpu()) std::erase(available, Precision::Float16);
  return available;
}

Options without_data(Options options) {
  options.plan.reset();
  options.tuning.reset();
  options.example.clear();
  return options;
}

uint64_t new_seed() {
  std::random_device device;
  return std::uniform_int_distribution<uint64_t>()(device);
}

void overwrite(const Tensor& to, const Tensor& from) {
  copy_bytes(to.device(), to.data(), from.device(), from.data(), to.bytes());
}

}  // namespace

AnyValue value_of(const flow::Slot& slot) {
  if (slot.tensor) return *slot.tensor;
  if (!slot.sequence) return {};
  std::vector<Tensor> items;
  for (const flow::SharedTensor& item : slot.sequence->items()) items.push_back(*item);
  return items;
}

Session::Loaded::Loaded(std::string name, Graph whole, const Options& options, Trace trace)
    : source(std::move(name)),
      graph(std::move(whole)),
      options(without_data(options)),
      settings(make_settings(options)),
      signature(graph),
      lineup(make_lineup(options, settings)),
      foreign(find_foreign_ops(graph, lineup, options, settings)),
      region(graph, foreign),
      compiler{region, lineup, settings, std::move(trace), std::optional<flow::Dump>(options.dump_dir)},
      seed(options.seed ? *options.seed : new_seed()),
      is_seeded(options.seed.has_value()) {}

std::vector<Precision> Session::Loaded::lower_precisions() const {
  std::vector<Precision> all;
  for (const flow::Candidate& candidate : lineup.candidates) {
    for (const Precision precision : candidate.lower_precisions()) {
      if (!candidate.is_fallback && std::ranges::count(all, precision) == 0) all.push_back(precision);
    }
  }
  return all;
}

Session::Session(std::string source, Graph graph, const Options& options)
    : Session(std::make_shared<Loaded>(std::move(source), std::move(graph), options, make_trace(options)),
              options.plan.value_or(PrecisionPlan{.other_layers = options.precision.value_or(Precision::Float32)})) {
  compile_if_static();
}

Session::Session(Graph part, const Options& options, const LayerPrecisions& precisions, Trace trace)
    : Session(std::make_shared<Loaded>("", std::move(part), options, std::move(trace)), PrecisionPolicy(precisions),
              Results::Outputs, true) {}

Session::Session(const std::shared_ptr<const Loaded>& loaded, const PrecisionPlan& plan)
    : Session(loaded, {plan, usable_precisions(loaded->lower_precisions(), plan, loaded->settings)}, Results::Outputs,
              false) {}

Session::Session(std::shared_ptr<const Loaded> loaded, PrecisionPolicy policy, Results results, bool is_trial)
    : loaded_(std::move(loaded)),
      policy_(std::move(policy)),
      is_trial_(is_trial),
      checked_(loaded_->compiler, policy_.precisions(false), results) {
  if (policy_.widened_count() > 0) widened_.emplace(loaded_->compiler, policy_.precisions(true), results);
}

std::unique_ptr<Session> Session::trial(const LayerPrecisions& precisions, Results results) const {
  return std::unique_ptr<Session>(new Session(loaded_, PrecisionPolicy(precisions), results, true));
}

std::shared_ptr<Session> Session::with_policy(PrecisionPolicy policy) const {
  return std::shared_ptr<Session>(new Session(loaded_, std::move(policy), Results::Outputs, false));
}

std::string Session::engine_description() const {
  std::vector<std::string> named;
  for (const flow::Candidate& candidate : loaded_->lineup.candidates) {
    if (!candidate.is_fallback) named.push_back(fmt::format("{} ({})", candidate.name, candidate.target));
  }
  return fmt::to_string(fmt::join(named, ", "));
}

PrecisionPlan Session::plan() const {
  PrecisionPlan plan = policy_.plan();
  if (plan.model_hash.empty()) plan.model_hash = content_hash(loaded_->graph);
  return plan;
}

std::optional<std::string> Session::excess(const Call& call) const {
  for (const FedInput& input : call) {
    if (input.tensor == nullptr) continue;
    if (std::optional<std::string> found = policy_.excess(input.info->name, input.tensor->shape())) return found;
  }
  return std::nullopt;
}

void Session::compile_if_static() {
  const std::vector<TensorInfo>& inputs = signature().inputs();
  std::vector<Tensor> without_elements(inputs.size());
  Call call;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const std::optional<Shape> shape = fixed_shape(inputs[i]);
    if (!shape || inputs[i].is_sequence || inputs[i].is_optional) return;
    without_elements[i] = Tensor(inputs[i].type.value(), *shape, nullptr);
    call.push_back({&inputs[i], &without_elements[i]});
  }
  try {
    prepare(call);
  } catch (const flow::NoElements&) {
    return;  // The first call will have them.
  }
}

std::shared_ptr<const flow::Binding> Session::prepare(const Call& call) {
  return compiled_for(call).stage(loaded_->region, 0).binding_for(slots_of(call));
}

int64_t Session::variant_count() const { return checked_.variant_count() + (widened_ ? widened_->variant_count() : 0); }

ShapesByName Session::last_shapes() const {
  ShapesByName shapes;
  if (const std::shared_ptr<const flow::Binding> last = last_used_.load()->stage(loaded_->region, 0).last_binding()) {
    for (const auto& argument : last->arguments)
      shapes.emplace(graph().inputs[argument.variable].name, argument.type.shape);
  }
  return shapes;
}

flow::CompiledModel& Session::compiled_for(const Call& call) {
  return widened_ ? *(last_used_ = excess(call) ? &*widened_ : &checked_) : checked_;
}

flow::Randomness Session::randomness(bool is_fresh) {
  if (is_trial_ && !loaded_->is_seeded) return {0, false, nullptr};
  return {loaded_->seed, !loaded_->is_seeded, is_fresh && !is_trial_ ? &random_runs_ : nullptr};
}

std::vector<flow::Slot> Session::slots_of(const Call& call) const {
  std::vector<flow::Slot> slots(graph().inputs.size());
  for (const auto& [info, tensor, sequence] : call) {
    flow::Slot& slot = slots[signature().position(*info)];
    if (tensor != nullptr) slot.tensor = flow::borrow(*tensor);
    if (sequence == nullptr) continue;
    std::vector<flow::SharedTensor> items(sequence->size());
    std::ranges::transform(*sequence, items.begin(),
                           [](const Tensor& item) { return flow::on_device({}, flow::borrow(item)); });
    slot = flow::slot_of(flow::Sequence(std::move(items)), 0);
  }
  return slots;
}

std::vector<Tensor> Session::run(const Call& call) {
  const size_t listed = signature().outputs().size();
  std::vector<const Tensor*> assigned;
  assigned.reserve(graph().assigned_inputs.size());
  // A call lists the inputs in the order of their positions, as `assigned_inputs` does.
  for (const FedInput& fed : call) {
    if (fed.info->is_assigned && !is_trial_) assigned.push_back(fed.tensor);
  }
  const auto in_place = [&](std::span<const flow::TensorType> types) {
    std::vector<Tensor> places = compiled_for(call).pool().allocate(types.first(listed));
    for (const Tensor* const input : assigned) places.push_back(*input);
    return places;
  };
  const auto is_here = [&](const FedInput& fed) {
    return fed.tensor != nullptr && fed.tensor->device() == settings().device;
  };
  const bool writes_inputs = !assigned.empty() && std::ranges::all_of(call, is_here);
  std::vector<Tensor> tensors = all_outputs(call, writes_inputs ? flow::Allocate(std::cref(in_place)) : nullptr);
  for (size_t index = 0; index < assigned.size(); ++index) {
    const Tensor& value = tensors[listed + index];
    if (value.data() != assigned[index]->data()) overwrite(*assigned[index], value);
  }
  tensors.resize(listed);
  return tensors;
}

void Session::run_into(const Call& call, const flow::Allocate& allocate) {
  std::vector<Tensor> places;
  const std::vector<Tensor> outputs = all_outputs(call, [&](auto types) { return places = allocate(types); });
  if (places.size() != outputs.size()) {
    std::vector<flow::TensorType> types;
    types.reserve(outputs.size());
    for (const Tensor& output : outputs) types.push_back({output.type(), output.shape()});
    places = allocate(types);
  }
  for (size_t index = 0; index < outputs.size(); ++index) {
    if (places[index].data() != outputs[index].data() && outputs[index].elements() > 0)
      overwrite(places[index], outputs[index]);
  }
}

std::vector<Tensor> Session::all_outputs(const Call& call, const flow::Allocate& allocate) {
  auto outputs = flow::Run(compiled_for(call), randomness(true)).outputs(slots_of(call), allocate);
  if (auto* const tensors = std::get_if<std::vector<Tensor>>(&outputs)) return std::move(*tensors);
  std::vector<Tensor> tensors;
  for (const flow::Slot& slot : std::get<std::vector<flow::Slot>>(outputs)) {
    if (!slot.tensor) {
      fail("output '{}' is a sequence or an empty optional, which only run_any gives",
           graph().outputs[tensors.size()].name);
    }
    tensors.push_back(*slot.tensor);
  }
  return tensors;
}

std::vector<AnyValue> Session::run_any(const Call& call) {
  if (!graph().assigned_inputs.empty()) {
    const std::vector<Tensor> tensors = run(call);
    return {tensors.begin(), tensors.end()};
  }
  const auto outputs = flow::Run(compiled_for(call), randomness(true)).outputs(slots_of(call));
  if (const auto* const tensors = std::get_if<std::vector<Tensor>>(&outputs)) return {tensors->begin(), tensors->end()};
  std::vector<AnyValue> values;
  for (const flow::Slot& slot : std::get<std::vector<flow::Slot>>(outputs)) values.push_back(value_of(slot));
  return values;
}

flow::Observation Session::observe(const Call& call) {
  flow::Observation observation;
  flow::Run(compiled_for(call), randomness(false), &observation).outputs(slots_of(call));
  return observation;
}

std::vector<flow::Slot> Session::watch(const Call& call, flow::Watch& watch) {
  auto outputs = flow::Run(compiled_for(call), randomness(false), watch).outputs(slots_of(call));
  if (auto* const slots = std::get_if<std::vector<flow::Slot>>(&outputs)) return std::move(*slots);
  std::vector<flow::Slot> slots;
  for (Tensor& tensor : std::get<std::vector<Tensor>>(outputs)) slots.push_back(flow::slot_of(std::move(tensor)));
  return slots;
}

std::vector<flow::JudgedValue> Session::judged_values(const Call& call) {
  std::vector<flow::JudgedValue> judged;
  flow::Run(compiled_for(call), randomness(false), nullptr, &judged).outputs(slots_of(call));
  return judged;
}

}  // namespace fusewright
