#include "model/session.h"

#include <algorithm>

#include "base/thread_pool.h"
#include "graph/content_hash.h"

namespace fusewright {
namespace {

constexpr size_t kBindingsKept = 16;
constexpr int kMostThreads = 1024;

int checked_threads(const Options& options) {
  if (options.device != "cpu") fail("unknown device '{}': only 'cpu' is supported", options.device);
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

/// The addresses that a plan takes, in one allocation.
class Buffers {
 public:
  Buffers(const Call& call, const std::vector<Tensor>& outputs) : input_count_(call.size()) {
    addresses_.reserve(call.size() + outputs.size());
    for (const FedInput& input : call) addresses_.push_back(input.tensor->data());
    for (const Tensor& output : outputs) addresses_.push_back(output.data());
  }

  std::span<const void* const> inputs() const { return {addresses_.data(), input_count_}; }
  std::span<void* const> outputs() const { return std::span(addresses_).subspan(input_count_); }

 private:
  size_t input_count_;
  std::vector<void*> addresses_;
};

}  // namespace

Session::Loaded::Loaded(std::string name, Graph whole, const Options& options)
    : source(std::move(name)),
      graph(std::move(whole)),
      threads(checked_threads(options)),
      trace(make_trace(options)),
      signature(graph),
      engine(choose_engine(graph, options.engines, threads)) {}

Session::Session(std::string source, Graph graph, const Options& options)
    : loaded_(std::make_shared<Loaded>(std::move(source), std::move(graph), options)),
      policy_(options.plan.value_or(PrecisionPlan{.other_layers = options.precision.value_or(Precision::Float32)}),
              lower_precisions()) {
  compile_if_static();
}

Session::Session(std::shared_ptr<const Loaded> loaded, PrecisionPlan plan, Results results)
    : loaded_(std::move(loaded)), policy_(std::move(plan), lower_precisions()), results_(results) {}

std::unique_ptr<Session> Session::trial(const LayerPrecisions& precisions, Results results) const {
  PrecisionPlan plan{.other_layers = precisions.rest};
  for (const auto& [label, precision] : precisions.by_layer) plan.layers[label] = {precision, precision};
  return std::unique_ptr<Session>(new Session(loaded_, std::move(plan), results));
}

PrecisionPlan Session::plan() const {
  PrecisionPlan plan = policy_.plan();
  if (plan.model_hash.empty()) plan.model_hash = content_hash(loaded_->graph);
  return plan;
}

std::optional<std::string> Session::excess(const Call& call) const {
  for (const auto& [info, tensor] : call) {
    if (std::optional<std::string> found = policy_.excess(info->name, tensor->shape())) return found;
  }
  return std::nullopt;
}

void Session::compile_if_static() {
  const std::vector<TensorInfo>& inputs = signature().inputs();
  std::vector<Tensor> without_elements(inputs.size());
  Call call;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const std::optional<Shape> shape = fixed_shape(inputs[i]);
    if (!shape) return;
    without_elements[i] = Tensor(inputs[i].type.value(), *shape, nullptr);
    call.push_back({&inputs[i], &without_elements[i]});
  }
  binding_for(call);
}

int64_t Session::variant_count() const {
  const std::scoped_lock lock(variants_mutex_);
  return std::ssize(variants_);
}

std::shared_ptr<const Binding> Session::binding_for(const Call& call) {
  {
    const std::scoped_lock lock(bindings_mutex_);
    const auto found = std::ranges::find_if(bindings_, [&](const auto& binding) { return binding->fits(call); });
    if (found != bindings_.end()) {
      std::rotate(bindings_.begin(), found, found + 1);
      return bindings_.front();
    }
  }
  std::shared_ptr<const Binding> binding = bind_anew(call);
  const std::scoped_lock lock(bindings_mutex_);
  if (bindings_.size() == kBindingsKept) bindings_.pop_back();
  bindings_.insert(bindings_.begin(), binding);
  return binding;
}

std::unique_ptr<Binding> Session::bind_anew(const Call& call) {
  const LayerPrecisions& precisions = policy_.precisions(excess(call).has_value());
  const std::scoped_lock lock(variants_mutex_);
  // Oldest first: a shape then always meets the same variant, and so gives the same bits.
  for (const std::unique_ptr<Variant>& variant : variants_) {
    if (&variant->precisions() != &precisions) continue;
    if (std::unique_ptr<Binding> binding = variant->bind(call)) return binding;
  }
  for (const auto& file : loaded_->graph.files) file->require_unchanged();
  Trace trace = loaded_->trace;
  variants_.push_back(
      std::make_unique<Variant>(loaded_->graph, call, precisions, results_, *loaded_->engine.engine, trace));
  std::unique_ptr<Binding> binding = variants_.back()->bind(call);
  if (!binding) internal_error("a variant refuses the call that it was built for");
  return binding;
}

std::shared_ptr<const Binding> Session::last_binding() const {
  const std::scoped_lock lock(bindings_mutex_);
  return bindings_.empty() ? nullptr : bindings_.front();
}

std::vector<Tensor> Session::run(const Call& call) {
  const std::shared_ptr<const Binding> binding = binding_for(call);
  std::vector<Tensor> outputs = outputs_->allocate(binding->outputs);
  const Buffers buffers(call, outputs);
  binding->plan->run(buffers.inputs(), buffers.outputs());
  return outputs;
}

std::vector<KernelProfile> Session::profile(const Call& call) {
  const std::shared_ptr<const Binding> binding = binding_for(call);
  const std::vector<Tensor> outputs = outputs_->allocate(binding->outputs);
  const Buffers buffers(call, outputs);
  return binding->plan->profile(buffers.inputs(), buffers.outputs());
}

}  // namespace fusewright
