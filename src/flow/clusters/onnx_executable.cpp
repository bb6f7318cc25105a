#include "flow/clusters/onnx_executable.h"

#include <chrono>
#include <utility>

#include "base/other_pool.h"
#include "cache/model_cache.h"
#include "device/device.h"
#include "engines/native/codegen/object_code.h"
#include "formats/onnx_writer.h"

namespace fusewright::flow {
namespace {

/// Each entry is a model of its own to the cache, so that nothing stays mapped or in memory.
class DiskCache final : public ClusterCache {
 public:
  DiskCache(std::string identity, std::shared_ptr<const std::string> onnx, EngineSettings settings)
      : identity_(std::move(identity)), onnx_(std::move(onnx)), settings_(std::move(settings)) {}

  std::optional<std::string> find(std::string_view key) override {
    cache::ModelCache entries = open();
    const std::optional<cache::Bytes> found = entries.find(cache::digest_of(key));
    if (!found) return std::nullopt;
    return std::string(reinterpret_cast<const char*>(found->data()), found->size());
  }

  void store(std::string_view key, const std::function<std::string()>& make) override {
    cache::ModelCache entries = open();
    if (!entries.is_on()) return;
    const std::string content = make();
    const std::chrono::duration<double> spent = std::chrono::steady_clock::now() - made_;
    entries.add(cache::digest_of(key), as_bytes(std::span(content)), spent.count());
    entries.save_during([] {});
  }

 private:
  cache::ModelCache open() {
    if (!settings_.cache) return {};
    std::call_once(hashed_, [this] {
      identity_ += cache::digest_of(as_bytes(std::span(*std::exchange(onnx_, nullptr))), settings_.threads).hex();
    });
    return {cache::Folder(settings_.cache_dir), identity_, settings_.warm_cache, settings_.threads};
  }

  std::string identity_;
  std::shared_ptr<const std::string> onnx_;  // Until it is part of the identity.
  std::once_flag hashed_;
  EngineSettings settings_;
  std::chrono::steady_clock::time_point made_ = std::chrono::steady_clock::now();
};

/// All but the model.
std::string identity_of(const Candidate& candidate, const OnnxCluster& cluster, const EngineSettings& settings) {
  std::string text = fmt::format("{}\n{}\n{} {} {}\n", candidate.name, candidate.target, settings.threads,
                                 to_string(settings.device), settings.architecture.value_or(0));
  if (candidate.onnx_engine->device().is_cpu()) text += native::describe_machine(native::runnable_targets().front());
  if (!settings.device.is_cpu() && !settings.architecture) text += cuda::gpu(settings.device).name + '\n';
  for (const auto& [name, value] : candidate.options) text += fmt::format("{}={}\n", name, value);
  for (const auto& [name, precision] : cluster.precisions) text += fmt::format("{} {}\n", name, name_of(precision));
  for (const auto& [name, input] : cluster.statistics) {
    text += fmt::format("{} {} {} {} {}\n", name, input.low, input.high, fmt::join(input.mean, ","),
                        fmt::join(input.deviation, ","));
  }
  return text;
}

class OnnxExecutable final : public Executable {
 public:
  OnnxExecutable(std::unique_ptr<CompiledCluster> compiled, Device device, Border border, KernelProfile whole,
                 Dims products, PrecisionByLayer layers)
      : compiled_(std::move(compiled)),
        device_(device),
        border_(std::move(border)),
        whole_(std::move(whole)),
        products_(std::move(products)),
        layers_(std::move(layers)) {
    if (!compiled_->ignores_precisions()) return;
    for (auto& [label, precision] : layers_) precision = Precision::Float32;
  }

  std::unique_ptr<Plan> bind(const SizeValues& sizes) const override { return std::make_unique<Bound>(*this, sizes); }
  PrecisionByLayer layers() const override { return layers_; }
  Device device() const override { return device_; }

 private:
  class Bound final : public Plan {
   public:
    Bound(const OnnxExecutable& owner, const SizeValues& sizes)
        : owner_(owner), inputs_(settle(owner.border_.inputs, sizes)), outputs_(settle(owner.border_.outputs, sizes)) {
      for (const int64_t products : sizes(owner.products_)) operations_ += 2 * static_cast<double>(products);
    }

    void run(std::span<const void* const> inputs, std::span<void* const> outputs) const override {
      const Device device = owner_.device_;
      const OtherPoolScope resting;
      std::optional<cuda::ContextScope> context;
      if (!device.is_cpu()) context.emplace(device);
      owner_.compiled_->run(wrap(inputs_, inputs, device), wrap(outputs_, outputs, device), cuda::current_stream());
    }

    std::vector<KernelProfile> profile(std::span<const void* const> inputs,
                                       std::span<void* const> outputs) const override {
      const auto when_idle = [device = owner_.device_] {
        if (!device.is_cpu()) cuda::synchronize(device);
        return std::chrono::steady_clock::now();
      };
      KernelProfile kernel = owner_.whole_;
      kernel.operations = operations_;
      const auto start = when_idle();
      run(inputs, outputs);
      kernel.seconds = std::chrono::duration<double>(when_idle() - start).count();
      for (const Tensor& tensor : wrap(inputs_, inputs, {}))
        kernel.activation_bytes += static_cast<double>(tensor.bytes());
      for (const Tensor& tensor : wrap(outputs_, outputs, {}))
        kernel.activation_bytes += static_cast<double>(tensor.bytes());
      return {kernel};
    }

    std::map<std::string, std::string> files() const override { return owner_.compiled_->files(); }

   private:
    const OnnxExecutable& owner_;
    std::vector<TensorType> inputs_;
    std::vector<TensorType> outputs_;
    double operations_ = 0;
  };

  std::unique_ptr<CompiledCluster> compiled_;
  Device device_;
  Border border_;
  KernelProfile whole_;
  Dims products_;  // Of each contraction.
  PrecisionByLayer layers_;
};

bool is_layer(const Node& node) { return node.is_one_of({"MatMul", "Gemm", "Conv", "ConvTranspose"}); }

Dims count_products(const StageGraph& graph, const Cut& cut) {
  Dims products;
  for (const int step : cut.steps) {
    for (const prim::Value value : graph.instructions(step)) {
      const int variable = graph.variable_of(value);
      if (variable != Region::kNone && graph.producer(variable) != step) continue;
      if (value.instruction().as<prim::MatMul>() != nullptr)
        products.push_back(product(value.shape()) * value.operand(0).dim(-1));
      if (value.instruction().as<prim::Conv>() != nullptr)
        products.push_back(product(value.shape()) *
                           floor_div(product(value.operand(1).shape()), value.operand(1).dim(0)));
    }
  }
  return products;
}

std::string serialise(const Graph& model) {
  try {
    return write_onnx(model);
  } catch (const Error& too_large) {
    throw Declined(fmt::format("{}: lower cluster_maximum_nodes", too_large.what()));
  }
}

}  // namespace

Border::Border(const StageGraph& graph, std::span<const int> input_variables, std::span<const int> output_variables) {
  const auto type_of = [&](int variable) {
    return SymbolicType{graph.value(variable).type(), graph.value(variable).shape()};
  };
  std::ranges::transform(input_variables, std::back_inserter(inputs), type_of);
  std::ranges::transform(output_variables, std::back_inserter(outputs), type_of);
}

std::vector<Tensor> wrap(std::span<const TensorType> types, std::span<const void* const> addresses, Device device) {
  std::vector<Tensor> tensors;
  tensors.reserve(types.size());
  for (const TensorType& type : types)
    tensors.emplace_back(type.element, type.shape, const_cast<void*>(addresses[tensors.size()]), nullptr, device);
  return tensors;
}

std::unique_ptr<Executable> compile_onnx(const Candidate& candidate, const StageGraph& graph, const Cut& cut,
                                         const OnnxForm& form, const LayerPrecisions& precisions,
                                         const EngineSettings& settings) {
  OnnxCluster cluster{std::make_shared<const std::string>(serialise(form.model))};
  for (const int variable : form.inputs) cluster.inputs.push_back(graph.describe_value(variable));
  for (const int variable : cut.outputs) cluster.outputs.push_back(graph.describe_value(variable));

  KernelProfile whole{.description = candidate.name + " cluster"};
  for (const auto& [name, constant] : form.model.constants)
    whole.weight_bytes += static_cast<double>(constant.tensor.bytes());
  const std::vector<Precision> available = candidate.lower_precisions();
  PrecisionByLayer layers;
  for (const int step : cut.steps) {
    cluster.nodes.push_back(graph.describe_node(step));
    const Node& node = *graph.step(step).node;
    const std::string& label = whole.nodes.emplace_back(node.label());
    if (!is_layer(node)) continue;
    const Precision wanted = precisions.of(label);
    layers[label] = cluster.precisions[node.outputs[0]] =
        std::ranges::count(available, wanted) > 0 ? wanted : Precision::Float32;
    if (const InputStatistics* const seen = precisions.statistics_of(label))
      cluster.statistics[node.outputs[0]] = *seen;
  }
  cluster.cache = std::make_shared<DiskCache>(identity_of(candidate, cluster, settings), cluster.onnx, settings);
  OnnxEngine& engine = *candidate.onnx_engine;
  std::optional<cuda::ContextScope> context;
  if (!engine.device().is_cpu() && !settings.architecture) context.emplace(engine.device());
  return std::make_unique<OnnxExecutable>(engine.compile(cluster), engine.device(),
                                          Border(graph, form.inputs, cut.outputs), std::move(whole),
                                          count_products(graph, cut), std::move(layers));
}

}  // namespace fusewright::flow
