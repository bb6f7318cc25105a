#pragma once

// Adds engines and ops to Fusewright. docs/extending.md has an example of each.

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "fusewright/error.h"
#include "fusewright/precision.h"
#include "fusewright/tensor.h"

namespace fusewright {

using AttributeValue = std::variant<int64_t, float, std::string, Tensor, std::vector<int64_t>, std::vector<float>,
                                    std::vector<std::string>>;
using AttributeMap = std::map<std::string, AttributeValue, std::less<>>;

/// Computes a node's outputs on the CPU. An omitted input is null. Any number of threads may call it at once.
using OpFunction = std::function<std::vector<Tensor>(std::span<const Tensor* const> inputs)>;
/// Makes the function of one node, when a model is loaded.
using OpFactory = std::function<OpFunction(const AttributeMap& attributes)>;

/// Defines an op for the models that are compiled from now on. Throws `Error` if it is one of Fusewright's own.
void register_op(const std::string& domain, const std::string& op, OpFactory make);

/// A tensor of the model, as the call that is being compiled has it.
struct ValueInfo {
  std::string name;
  DType type;
  Shape shape;
  /// For each axis, nothing if it is fixed. Else an expression of the free sizes, which other calls may make any size.
  std::vector<std::string> symbols;
  /// Whether it depends on the elements of what is fed, as trained weights do. If neither, it follows from sizes.
  bool is_data;
  bool is_constant;
  /// Of a constant that is stored rather than computed. They are read-only, and may be unaligned.
  std::optional<Tensor> elements;
};

struct NodeInfo {
  std::string label;  ///< Such as "MatMul 'fc1'".
  std::string name;
  std::string domain;
  std::string op;
  int opset;
  AttributeMap attributes;
  /// Empty where they are omitted.
  std::vector<std::optional<ValueInfo>> inputs;
  std::vector<std::optional<ValueInfo>> outputs;
};

/// One cluster's place in the disk cache. It is tied to the model, the precisions, and the engine's target and options.
class ClusterCache {
 public:
  virtual ~ClusterCache() = default;
  virtual std::optional<std::string> find(std::string_view key) = 0;
  /// `make` is called only if the result may be kept.
  virtual void store(std::string_view key, const std::function<std::string()>& make) = 0;
};

/// Nodes that an engine has taken, as a model of their own.
struct OnnxCluster {
  /// Serialised ONNX. Only constants are initializers.
  std::shared_ptr<const std::string> onnx;
  /// In the model's order. No value is listed twice.
  std::vector<ValueInfo> inputs;
  std::vector<ValueInfo> outputs;
  /// For each matmul and convolution, by the name of its first output: the precision that is asked for,
  std::map<std::string, Precision> precisions;
  /// and what calibration has seen of its input, if anything.
  std::map<std::string, InputStatistics> statistics;
  std::shared_ptr<ClusterCache> cache;
  /// Those that were taken. The model may have more, which compute sizes and constants.
  std::vector<NodeInfo> nodes;
};

/// An engine throws this for what it finds that it cannot do after all. The next engine then gets the nodes, or, if
/// they are running, the native engine gets that call.
class Declined : public Unsupported {
 public:
  using Unsupported::Unsupported;
};

class CompiledCluster {
 public:
  virtual ~CompiledCluster() = default;
  /// Fills the outputs. The tensors lie on the engine's device and last for the call; on a GPU, work is to be queued on
  /// `stream`. Any number of threads may call it at once.
  virtual void run(std::span<const Tensor> inputs, std::span<const Tensor> outputs, void* stream) const = 0;
  /// Whether it stays in float32, whatever precisions were asked for.
  virtual bool ignores_precisions() const { return false; }
  /// For `Options::dump_dir`: the contents of files, by name.
  virtual std::map<std::string, std::string> files() const { return {}; }
};

/// An engine that takes ONNX. One instance serves one model, and outlives what it compiles.
class OnnxEngine {
 public:
  virtual ~OnnxEngine() = default;
  /// Its version, and whatever else its compiled clusters depend on.
  virtual std::string target() const = 0;
  virtual Device device() const { return {}; }
  /// The precisions below float32 that it has.
  virtual std::vector<Precision> lower_precisions() const { return {}; }
  /// Why it cannot take the node; nothing if it can.
  virtual std::optional<std::string> refusal(const NodeInfo& node) const = 0;
  /// Calls do not overlap.
  virtual std::unique_ptr<CompiledCluster> compile(const OnnxCluster& cluster) = 0;

  /// Whether it has an op that Fusewright lacks. Such a node runs alone, on the CPU, since its sizes are unknown.
  virtual bool defines(const std::string& /*domain*/, const std::string& /*op*/, int /*opset*/) const { return false; }
  /// The function of a model that holds one such node. Only its inputs' types are declared.
  virtual OpFunction open(const std::string& /*onnx*/) { throw Declined("it opens no op of its own"); }
};

/// What an engine is made with. See `Options`.
struct EngineContext {
  int threads;
  Device device;
  /// If set, the GPU need not be there: clusters are compiled for this compute capability, such as 90, and never run.
  std::optional<int> architecture;
  std::map<std::string, std::string> options;
};

struct EngineDefinition {
  /// Throws `Error`, with the command that installs it, if the engine is missing.
  std::function<std::unique_ptr<OnnxEngine>(const EngineContext&)> make;
  /// Such an engine is chosen only by name, and the first result of each cluster is checked against the CPU.
  bool is_experimental = false;
};

/// Adds a name for `Options::engines`, or replaces an engine that takes ONNX. Throws `Error` for the name of any other.
void register_engine(const std::string& name, EngineDefinition definition);

}  // namespace fusewright
