#include <algorithm>
#include <set>

#include "base/text.h"
#include "compare/output.h"
#include "compare/pairing.h"
#include "compare/python_services.h"

namespace fusewright::compare {
namespace {

enum : uint8_t { kCpu = 0, kNpu = 10 };

/// One run of an op: the group /op/order.
struct Call {
  std::string op;
  int64_t order;
  std::map<std::string, Dataset> tensors;  ///< By the rest of their paths.
};

struct TorchFile {
  explicit TorchFile(fs::path path) : path(std::move(path)) {
    std::map<std::pair<int64_t, std::string>, Call> ordered;
    for (Dataset& dataset : python_services().list_datasets(this->path)) {
      const std::vector<std::string_view> parts = split(dataset.path, "/");
      const std::optional<int64_t> order = parts.size() >= 5 ? to_number(parts[2]) : std::nullopt;
      if (!order || dataset.kind != 0) continue;
      const std::string op(parts[1]);
      device = dataset.device;
      has_inputs |= parts[3] == "input";
      Call& call = ordered.try_emplace({*order, op}, Call{op, *order}).first->second;
      call.tensors.emplace(dataset.path.substr(parts[3].data() - dataset.path.data()), dataset);
    }
    for (auto& [key, call] : ordered) calls.push_back(std::move(call));
    if (calls.empty()) fail("'{}' holds no tensor under /op/order/input or output", this->path.string());
  }

  /// Storage that the CPU or a GPU dumped is read through its strides, if they stay inside it.
  View read(const Dataset& dataset) const {
    View view(python_services().read_dataset(path, dataset.path));
    std::vector<View::Axis> axes = view.axes();
    if (dataset.device == kNpu || dataset.strides.size() != axes.size()) return view;
    double last = 0;
    for (size_t i = 0; i < axes.size(); ++i) {
      axes[i].stride = dataset.strides[i];
      if (axes[i].stride < 0 || axes[i].stride > view.elements()) return view;
      last += static_cast<double>(axes[i].stride) * static_cast<double>(axes[i].size - 1);
    }
    return last < static_cast<double>(view.elements()) ? view.with_axes(axes) : view;
  }

  fs::path path;
  std::vector<Call> calls;  ///< In the order that they ran.
  int64_t device = kCpu;
  bool has_inputs = false;
};

/// What an NPU's op and one of its inputs are called elsewhere.
struct Alias {
  std::set<std::string> ops;
  std::string my_input, golden_input;
};

Alias alias_of(const std::string& op, int64_t golden_device) {
  if (op == "NativeBatchNormBackward") return {{"CudnnBatchNormBackward"}, "input/eps", "input/epsilon"};
  if (op == "NpuConvolutionBackward") {
    return {{"CudnnConvolutionBackward", "ThnnConvDepthwise2DBackward"}, "input/input", "input/self"};
  }
  if (!op.starts_with("Npu")) return {};
  return {{(golden_device == kCpu ? "Thnn" : "Cudnn") + op.substr(3)}};
}

/// The golden calls that those of one of my ops pair with, in turn.
struct Candidates {
  Alias alias;
  std::vector<const Call*> calls;
  size_t next = 0;
};

Candidates candidates_for(const std::string& op, const TorchFile& golden) {
  const bool has_own_name = std::ranges::count(golden.calls, op, &Call::op) > 0;
  Candidates candidates{has_own_name ? Alias{{op}} : alias_of(op, golden.device)};
  for (const Call& call : golden.calls) {
    if (candidates.alias.ops.contains(call.op)) candidates.calls.push_back(&call);
  }
  return candidates;
}

const Call* take_partner(const Call& call, Candidates& candidates, bool by_order) {
  if (!by_order) return candidates.next < candidates.calls.size() ? candidates.calls[candidates.next++] : nullptr;
  const auto found = std::ranges::lower_bound(candidates.calls, call.order, {}, &Call::order);
  return found != candidates.calls.end() && (*found)->order == call.order ? *found : nullptr;
}

/// float32 goes with float16, and int32 with int64.
bool types_agree(int64_t mine, int64_t golden) {
  const std::pair<int64_t, int64_t> both = std::minmax(mine, golden);
  return mine == golden || both == std::pair<int64_t, int64_t>(1, 10) || both == std::pair<int64_t, int64_t>(6, 7);
}

}  // namespace

Table compare_pytorch(const CompareOptions& options, Scorer& scorer) {
  const TorchFile mine(options.mine);
  const TorchFile golden(options.golden);
  if (mine.device != kNpu) fail("'{}' was not dumped on an NPU; give that one as my side", options.mine.string());
  Table table{.form = Table::Form::PyTorch, .metrics = scorer.names()};
  const auto compare_tensor = [&](Row& row, const Dataset& my_dataset, const Dataset& golden_dataset) {
    row.golden.path = golden_dataset.path;
    if (!types_agree(my_dataset.type, golden_dataset.type)) {
      row.reason = fmt::format("The types differ: {} against {}.", my_dataset.type, golden_dataset.type);
      return;
    }
    const View my_view = mine.read(my_dataset);
    const View golden_view = golden.read(golden_dataset);
    if (my_view.elements() != golden_view.elements()) {
      row.reason = fmt::format("The shapes differ: {} against {}.", shape_text(my_view.shape()),
                               shape_text(golden_view.shape()));
      return;
    }
    row.mine.type = name_of(my_view.type());
    row.shape = shape_text(my_view.shape());
    scorer.score(row, my_view, golden_view);
  };

  std::map<std::string, Candidates> by_op;
  std::set<const Call*> paired;
  Progress progress(mine.calls.size());
  for (const Call& call : mine.calls) {
    progress.advance();
    if (!by_op.contains(call.op)) by_op.emplace(call.op, candidates_for(call.op, golden));
    const Alias& alias = by_op.at(call.op).alias;
    const Call* const partner = take_partner(call, by_op.at(call.op), !mine.has_inputs);
    if (partner == nullptr) {
      table.rows.push_back({.index = call.order, .mine = {call.op}, .reason = "The golden side has no such op."});
      continue;
    }
    paired.insert(partner);
    for (const auto& [name, dataset] : call.tensors) {
      Row& row = table.rows.emplace_back(
          Row{.index = call.order, .tensor = dataset.path, .mine = {.name = call.op, .path = dataset.path}});
      const auto other = partner->tensors.find(name == alias.my_input ? alias.golden_input : name);
      try {
        if (other == partner->tensors.end()) {
          row.reason = "The golden op has no such tensor.";
        } else {
          compare_tensor(row, dataset, other->second);
        }
      } catch (const Error& error) {
        table.blame(row, error);
      }
    }
  }
  for (const Call& call : golden.calls) {
    if (paired.contains(&call)) continue;
    table.rows.push_back({.index = mine.calls.back().order + 1,
                          .golden = {.path = fmt::format("/{}/{}", call.op, call.order)},
                          .reason = "My side has no such op."});
  }
  return table;
}

void save_pytorch_failures(const CompareOptions& options, Table table, const fs::path& folder) {
  constexpr double kPoorCosine = 0.95;
  std::erase_if(table.rows, [&](const Row& row) { return table.cosine(row) > kPoorCosine; });
  OutputFolder(folder).write("filtered_result.csv", table.csv());
  const auto save = [&](const fs::path& source, Row::Side Row::* side, const fs::path& target) {
    std::set<std::string> wanted;
    for (const Row& row : table.rows) wanted.insert((row.*side).path);
    const TorchFile file(source);
    for (const Call& call : file.calls) {
      for (const auto& [name, dataset] : call.tensors) {
        if (!wanted.contains(dataset.path)) continue;
        fs::path place = target;
        for (const std::string_view part : split(dataset.path, "/"))
          place /= part.empty() ? "" : as_file_name(std::string(part));
        OutputFolder(place.parent_path()).write_npy(place.filename().string() + ".npy", file.read(dataset).dense());
      }
    }
  };
  save(options.mine, &Row::mine, folder / "my_dump");
  save(options.golden, &Row::golden, folder / "gold_dump");
}

}  // namespace fusewright::compare
