#include "engines/openvino/openvino_engine.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <future>

#include "base/check.h"
#include "base/fork.h"
#include "base/mapped_file.h"
#include "engines/byte_products.h"
#include "engines/openvino/library.h"
#include "engines/openvino/support.h"

namespace fusewright {
namespace openvino {
namespace {

constexpr auto kDevice = "CPU";
constexpr auto kPrecisionHint = "INFERENCE_PRECISION_HINT";
constexpr auto kFusedLoops = "SNIPPETS_MODE";
constexpr auto kCacheKey = "compiled model";

/// Its threads do not survive a fork, and it would wait for them.
void require_first_process() {
  static const int64_t first = fork_count();
  if (fork_count() != first) fail("OpenVINO cannot run in a fork of a process that has used it: use 'spawn'");
}

struct LoadedModel {
  /// What it was imported from, if it was. It goes on reading its weights from there.
  std::unique_ptr<const std::string> blob;
  Owned<CompiledModel> compiled;
};

class OpenVinoCluster final : public CompiledCluster {
 public:
  OpenVinoCluster(const Library& library, LoadedModel model, const OnnxCluster& cluster, bool is_short)
      : library_(library), model_(std::move(model)), is_short_(is_short) {
    std::map<std::string, size_t> by_name;
    const auto add_ports = [&](auto find_port, const std::vector<ValueInfo>& values) {
      for (size_t index = 0; index < values.size(); ++index) {
        const auto find = [&](Port** port) { return find_port(model_.compiled.get(), index, port); };
        Terminal added{library.make(library.free_port, find), values[index].name};
        library.check(library.element_type(added.port.get(), &added.type));
        const std::string own_name =
            library.text([&](char** name) { return library.port_name(added.port.get(), name); });
        added.original = by_name.try_emplace(own_name, terminals_.size()).first->second;
        terminals_.push_back(std::move(added));
      }
    };
    add_ports(library.input, cluster.inputs);
    add_ports(library.output, cluster.outputs);
  }

  void run(std::span<const Tensor> inputs, std::span<const Tensor> outputs, void* /*stream*/) const override {
    require_first_process();
    for (size_t index = 0; index < inputs.size(); ++index)
      require_exact_integers(inputs[index], terminals_[index].name);
    std::unique_ptr<Call> call = borrow_call();
    const auto tensor_at = [&](size_t terminal) -> const Tensor& {
      return terminal < inputs.size() ? inputs[terminal] : outputs[terminal - inputs.size()];
    };
    for (size_t terminal = 0; terminal < terminals_.size(); ++terminal) {
      if (terminals_[terminal].original == terminal) attach(*call, terminal, tensor_at(terminal));
    }
    library_.check(library_.infer(call->request.get()));
    for (size_t terminal = inputs.size(); terminal < terminals_.size(); ++terminal) {
      const size_t original = terminals_[terminal].original;
      const Tensor& output = tensor_at(terminal);
      require_size(*call, original, output);
      if (original != terminal) std::memcpy(output.data(), tensor_at(original).data(), output.bytes());
    }
    const std::scoped_lock lock(mutex_);
    idle_.push_back(std::move(call));
  }

  bool ignores_precisions() const override { return !is_short_; }

 private:
  /// An input or output.
  struct Terminal {
    Owned<Port> port;
    std::string name;
    int type = 0;
    /// The first that is the same tensor to OpenVINO, which fills only that.
    size_t original = 0;
  };
  /// A request, and the memory that it last ran on.
  struct Call {
    struct Attached {
      Tensor tensor;
      std::shared_ptr<Buffer> buffer;
    };
    Owned<Request> request;
    std::vector<Attached> attached;
  };

  std::unique_ptr<Call> borrow_call() const {
    if (const std::scoped_lock lock(mutex_); !idle_.empty()) {
      std::unique_ptr<Call> call = std::move(idle_.back());
      idle_.pop_back();
      return call;
    }
    const auto create = [&](Request** request) { return library_.create_request(model_.compiled.get(), request); };
    return std::make_unique<Call>(
        Call{library_.make(library_.free_request, create), std::vector<Call::Attached>(terminals_.size())});
  }

  void attach(Call& call, size_t terminal, const Tensor& tensor) const {
    auto& [last, buffer] = call.attached[terminal];
    if (buffer && last.data() == tensor.data() && last.shape() == tensor.shape()) return;
    void* const data = tensor.elements() > 0 ? tensor.data() : &call;  // It takes no null pointer.
    buffer = library_.make(library_.free_buffer, [&](Buffer** made) {
      return library_.wrap(terminals_[terminal].type, {std::ssize(tensor.shape()), tensor.shape().data()}, data, made);
    });
    require_size(call, terminal, tensor);
    library_.check(library_.attach(call.request.get(), terminals_[terminal].port.get(), buffer.get()));
    last = tensor;
  }

  /// It has its own rules for types and shapes.
  void require_size(const Call& call, size_t terminal, const Tensor& tensor) const {
    size_t bytes = 0;
    library_.check(library_.byte_size(call.attached[terminal].buffer.get(), &bytes));
    if (bytes != tensor.bytes())
      throw Declined(
          fmt::format("OpenVINO gives '{}' {} bytes, not {}", terminals_[terminal].name, bytes, tensor.bytes()));
  }

  const Library& library_;
  LoadedModel model_;
  bool is_short_;
  std::vector<Terminal> terminals_;
  mutable ForkSafeMutex mutex_;
  mutable std::vector<std::unique_ptr<Call>> idle_;
};

class OpenVinoEngine final : public OnnxEngine {
 public:
  OpenVinoEngine(const std::string& path, int threads, const std::map<std::string, std::string>& properties)
      : library_(path),
        core_(library_.make(library_.free_core, library_.create_core)),
        chooses_fusion_(!properties.contains(kFusedLoops)) {
    // They are set on the core, since a model from the cache takes them from there.
    set("PERFORMANCE_HINT", "LATENCY");
    set("EXECUTION_MODE_HINT", "ACCURACY");  // Else it may quantise activations.
    if (byte_products_saturate()) set("LP_TRANSFORMS_MODE", "NO");
    set("INFERENCE_NUM_THREADS", std::to_string(threads));
    set("ENABLE_HYPER_THREADING", "YES");  // Else it may use fewer threads.
    set("ENABLE_CPU_PINNING", "NO");
    if (properties.contains(kPrecisionHint))
      fail("OpenVINO takes its {} from the precision or the plan", kPrecisionHint);
    for (const auto& [name, value] : properties) set(name, value);

    Version version{};
    library_.check(library_.version(&version));
    const std::string_view build = version.build;
    version_ = build.substr(0, build.find('-'));
    library_.free_version(&version);
    const std::string capabilities = library_.text(
        [&](char** value) { return library_.property(core_.get(), kDevice, "OPTIMIZATION_CAPABILITIES", value); });
    if (capabilities.find("BF16") != std::string::npos) precisions_ = {Precision::BFloat16};
  }

  std::string target() const override { return version_; }
  std::vector<Precision> lower_precisions() const override { return precisions_; }
  std::optional<std::string> refusal(const NodeInfo& node) const override { return openvino::refusal(node); }

  std::unique_ptr<CompiledCluster> compile(const OnnxCluster& cluster) override {
    require_first_process();
    // It has one precision for a whole model.
    const bool is_short = !cluster.precisions.empty() && std::ranges::all_of(cluster.precisions, [](const auto& layer) {
      return layer.second == Precision::BFloat16;
    });
    set(kPrecisionHint, is_short ? "bf16" : "f32");
    if (chooses_fusion_) set(kFusedLoops, may_fuse_loops(cluster.nodes) ? "ENABLE" : "DISABLE");
    LoadedModel model = from_cache(*cluster.cache);
    if (!model.compiled) {
      model = {nullptr, from_onnx(*cluster.onnx)};
      cluster.cache->store(kCacheKey, [&] { return serialise(*model.compiled); });
    }
    return std::make_unique<OpenVinoCluster>(library_, std::move(model), cluster, is_short);
  }

 private:
  void set(const std::string& name, const std::string& value) const {
    library_.check(library_.set_property(core_.get(), kDevice, name.c_str(), value.c_str()));
  }

  Owned<CompiledModel> from_onnx(const std::string& onnx) const {
    const Owned<Model> read = library_.make(library_.free_model, [&](Model** model) {
      return library_.read_model(core_.get(), onnx.data(), onnx.size(), nullptr, model);
    });
    return library_.make(library_.free_compiled, [&](CompiledModel** model) {
      return library_.compile(core_.get(), read.get(), kDevice, 0, model);
    });
  }

  /// Without a compiled model if there is none that it accepts.
  LoadedModel from_cache(ClusterCache& cache) const {
    auto blob = std::make_unique<const std::string>(cache.find(kCacheKey).value_or(""));
    CompiledModel* model = nullptr;
    const bool is_found =
        !blob->empty() && library_.import_model(core_.get(), blob->data(), blob->size(), kDevice, &model) == 0;
    return {std::move(blob), {is_found ? model : nullptr, library_.free_compiled}};
  }

  /// It writes only to a path, so it gets that of a file in memory.
  std::string serialise(const CompiledModel& model) const {
    const std::unique_ptr<FILE, int (*)(FILE*)> file(fdopen(memfd_create("openvino", MFD_CLOEXEC), "r"), fclose);
    if (!file) fail("cannot make a file in memory: {}", std::generic_category().message(errno));
    const std::string path = fmt::format("/proc/self/fd/{}", fileno(file.get()));
    library_.check(library_.export_model(&model, path.c_str()));
    return std::string(MappedFile(path).bytes());
  }

  Library library_;
  Owned<Core> core_;
  bool chooses_fusion_;
  std::string version_;
  std::vector<Precision> precisions_;
};

}  // namespace
}  // namespace openvino

std::unique_ptr<OnnxEngine> make_openvino_engine(const EngineContext& context) {
  std::map<std::string, std::string> properties = context.options;
  const auto path = properties.extract("library");
  // Its CPU plug-in gives the thread that loads it a stack for signals. Plug-ins that do not end in the reverse order
  // leave that thread with one that is freed, and its next signal, such as Ctrl-C, kills the process.
  return std::async(std::launch::async,
                    [&] {
                      return std::make_unique<openvino::OpenVinoEngine>(path ? path.mapped() : "", context.threads,
                                                                        properties);
                    })
      .get();
}

}  // namespace fusewright
