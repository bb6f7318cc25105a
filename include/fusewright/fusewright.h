#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "fusewright/clustering.h"
#include "fusewright/error.h"
#include "fusewright/precision_plan.h"
#include "fusewright/tensor.h"

namespace fusewright {

/// Inputs by name. Their elements must be aligned to their type.
using Feed = std::map<std::string, Tensor, std::less<>>;

/// For models that take or give more than tensors: an optional without a value, a tensor, or a sequence.
using AnyValue = std::variant<std::monostate, Tensor, std::vector<Tensor>>;
using AnyFeed = std::map<std::string, AnyValue, std::less<>>;

/// The error of one sample's outputs, given those in float32. Zero is none.
using Metric = std::function<double(std::span<const Tensor> outputs, std::span<const Tensor> references)>;

/// Asks for the fastest precisions that keep an error budget. Progress is shown if stderr is a terminal.
struct Tuning {
  /// The most error against the float32 result: relative L2, the worst over outputs and batch items.
  double tolerance = 0;
  /// Real inputs, at least two: feeds, or a folder of .npz files, of sub-folders of NAME.npy, or of .npy files.
  std::variant<std::vector<Feed>, std::filesystem::path> samples;
  /// Takes the place of relative L2.
  Metric metric;
  /// Precisions that the search must leave as they are, by node name.
  std::map<std::string, Precision> pins;
  /// Called between runs of the model; it may throw to stop the tuning.
  std::function<void()> poll;
};

struct Options {
  /// By default, as many as the process's affinity and cgroup quota allow.
  std::optional<int> threads;
  /// In order of priority: each node runs on the first that takes it. {"auto"} measures, and keeps the fastest.
  std::vector<std::string> engines{"native"};
  std::string device = "cpu";
  /// Prints each rewrite, and the program after each pass, to stderr.
  bool print_passes = false;
  /// Applies only this many rewrites in each compilation, to find the one that changes a result.
  std::optional<int64_t> rewrite_limit;
  /// Whether a kernel's assignments overwrite the caller's inputs. If not, the new values follow its outputs.
  bool in_place = true;

  // At most one of these. Without any, all arithmetic is as the model declares.
  std::optional<Precision> precision;  ///< For every layer that can have it, with no check of the error.
  std::optional<PrecisionPlan> plan;   ///< Must belong to this model.
  std::optional<Tuning> tuning;

  /// Seeds the random ops that have no seed of their own. By default each `compile` takes a new one.
  std::optional<uint64_t> seed;
  /// Called about every 20 ms, on the caller's thread, while code is generated or a loop runs. It may throw to stop
  /// that; the model stays usable.
  std::function<void()> poll;

  /// Keeps machine code and packed weights on disk.
  bool cache = true;
  /// By default FUSEWRIGHT_CACHE_DIR, or else the XDG cache folder.
  std::optional<std::filesystem::path> cache_dir;
  /// As `fusewright warm` does: keeps even a tiny model, throws if it cannot, and lets all users read it in a named
  /// cache.
  bool warm_cache = false;

  /// TensorRT's calibration table, or a folder that a `Calibrator` saved one in. It gives every layer static int8, so
  /// `precision` must be an int8 or absent.
  std::optional<std::filesystem::path> calibration;

  /// Whether what `engines` decline goes to the native engine, and ops that Fusewright lacks to ONNX Runtime.
  bool fallback = true;
  /// By the name of an engine, and then of its option.
  std::map<std::string, std::map<std::string, std::string>> engine_options;
  Clustering clustering;
  /// Receives each cluster as ONNX and DOT, with its code if the engine gives that.
  std::optional<std::filesystem::path> dump_dir;
  /// What "auto" measures on, unless it is tuning. Inputs that are not here are seeded random data.
  Feed example;
};

/// What the model file declares of an input or output.
struct TensorInfo {
  /// A fixed size, or the name of a free axis, which may be empty.
  using Axis = std::variant<int64_t, std::string>;

  std::string name;
  std::optional<DType> type;               ///< Always present for an input.
  std::optional<std::vector<Axis>> shape;  ///< Absent if even the rank is unknown.
  /// Whether it is a sequence of such tensors, and whether it may have no value.
  bool is_sequence = false;
  bool is_optional = false;
  bool is_assigned = false;  ///< Whether a run overwrites this input.
};
/// Such as "input_ids: int64[batch,128]".
std::string to_string(const TensorInfo& info);

/// What the model file says of itself.
struct Metadata {
  std::string producer;
  std::string graph_name;
  std::string domain;
  std::string description;
  std::string graph_description;
  int64_t version = 0;
  std::map<std::string, std::string> custom;
};

class Session;

/// A compiled model. Copies share it, and any number of threads may use it at once. Every `Error` names its file.
class Model {
 public:
  explicit Model(std::shared_ptr<Session> session) : session_(std::move(session)) {}

  /// For Fusewright's own interfaces.
  const std::shared_ptr<Session>& session() const { return session_; }

  /// The path that it was loaded from, or "<bytes>".
  const std::string& source() const;
  /// The inputs that every call must give, in the file's order.
  const std::vector<TensorInfo>& inputs() const;
  /// The inputs that have a default in the file.
  const std::vector<TensorInfo>& optional_inputs() const;
  const std::vector<TensorInfo>& outputs() const;
  Metadata metadata() const;

  /// Returns the outputs in order. They belong to the caller: no later call touches them.
  std::vector<Tensor> run(const Feed& feed) const;
  /// The same, with one tensor for each of `inputs()`.
  std::vector<Tensor> run(std::span<const Tensor> inputs) const;
  /// The same for any model, also one that takes or gives sequences or optionals.
  std::vector<AnyValue> run_any(const AnyFeed& feed) const;

  /// Times each kernel on these inputs, and tabulates it with its nodes and the least time that it could take.
  std::string explain(const Feed& feed) const;
  /// The same on seeded random data, in the shapes of the last call if there was one.
  std::string explain() const;
  /// The same as one self-contained web page, with the graph by engine and precision.
  std::string explain_html(const std::optional<Feed>& feed = {}) const;

  /// The precisions that it was tuned to, or was given.
  PrecisionPlan plan() const;

  /// How many times the model, or a stage of it, has been compiled so far, each time for another class of sizes.
  int64_t variant_count() const;

 private:
  std::shared_ptr<Session> session_;
};

/// Loads an ONNX file, which must not be overwritten while the model lives. Code is generated now if all input sizes
/// are fixed, as far as it does not depend on data, and otherwise by the first call. Throws `Error` for a damaged file,
/// an unknown op or a bad option.
Model compile(const std::filesystem::path& path, const Options& options = {});
/// The same for a serialised model without external data.
Model compile_bytes(std::string bytes, const Options& options = {});

}  // namespace fusewright
