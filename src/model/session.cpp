#include "model/session.h"

#include <algorithm>

#include "base/thread_pool.h"
#include "formats/onnx.h"

namespace fusewright {
namespace {

constexpr size_t kBindingsKept = 16;
constexpr int kMostThreads = 1024;

Options checked(Options options) {
  if (options.device != "cpu") fail("unknown device '{}': only 'cpu' is supported", options.device);
  if (options.threads && (*options.threads < 1 || *options.threads > kMostThreads)) {
    fail("threads must be between 1 and {}, given {}", kMostThreads, *options.threads);
  }
  if (options.rewrite_limit && *options.rewrite_limit < 0) {
    fail("the rewrite limit must not be negative, given {}", *options.rewrite_limit);
  }
  return options;
}

Trace make_trace(const Options& options) {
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

Session::Session(std::string source, Graph graph, Options options)
    : source_(std::move(source)),
      graph_(std::move(graph)),
      options_(checked(std::move(options))),
      threads_(options_.threads.value_or(available_threads())),
      signature_(graph_),
      engine_(choose_engine(graph_, options_.engines, threads_)) {
  compile_if_static();
}

void Session::compile_if_static() {
  const std::vector<TensorInfo>& inputs = signature_.inputs();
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
  const std::scoped_lock lock(variants_mutex_);
  // Oldest first: a shape then always meets the same variant, and so gives the same bits.
  for (const std::unique_ptr<Variant>& variant : variants_) {
    if (std::unique_ptr<Binding> binding = variant->bind(call)) return binding;
  }
  for (const auto& file : graph_.files) file->require_unchanged();
  Trace trace = make_trace(options_);
  variants_.push_back(std::make_unique<Variant>(graph_, call, *engine_.engine, trace));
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

std::shared_ptr<Session> open_session(const std::filesystem::path& path, const Options& options) {
  Graph graph = read_onnx_file(path);
  return in_context([&] { return path.string(); },
                    [&] { return std::make_shared<Session>(path.string(), std::move(graph), options); });
}

}  // namespace fusewright
