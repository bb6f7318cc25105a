#include "base/atomic_file.h"
#include "base/terminal.h"
#include "check/borders.h"
#include "check/tensor_files.h"
#include "formats/kernel_map.h"
#include "fusewright/check.h"

namespace fusewright::checking {
namespace {

namespace fs = std::filesystem;

/// A stem for each value, which depends on the model alone, so that the dumps of two plans pair.
std::map<std::string, std::string> unique_stems(const Graph& graph) {
  std::map<std::string, std::string> stems;
  UniqueStems unique;
  const auto add = [&](const std::string& name) {
    if (!stems.contains(name)) stems.emplace(name, unique.take(name));
  };
  for (const Port& input : graph.inputs) add(input.name);
  for (const Port& output : graph.outputs) add(output.name);
  for (const Node& node : graph.nodes) std::ranges::for_each(node.outputs, add);
  return stems;
}

void remove_earlier_dump(const fs::path& folder) {
  if (fs::is_empty(folder)) return;
  const std::optional<std::vector<DumpedTensor>> earlier = read_kernel_map(folder);
  if (!earlier) fail("cannot dump into '{}': it holds other files", folder.string());
  for (const DumpedTensor& tensor : *earlier) fs::remove(folder / fs::path(tensor.file).filename());
}

class Dumper final : public BorderWatch {
 public:
  Dumper(Session& model, const Values& feed, fs::path folder)
      : model_(model), wiring_(model.graph(), feed), stems_(unique_stems(model.graph())), folder_(std::move(folder)) {}

  /// If the run fails, what came before stays as a dump.
  size_t write_all(const Values& feed) try {
    for (const auto& [name, value] : on_cpu(feed)) write("input", name, value);
    const std::vector<AnyValue> outputs = run(model_, feed);
    for (size_t index = 0; index < outputs.size(); ++index)
      write("cluster", model_.graph().outputs[index].name, outputs[index]);
    write_kernel_map(folder_, tensors_);
    for (const auto& [engine, reason] : stand_ins())
      remark(fmt::format("fusewright: some of the tensors are from native, which stood in for {}, since {}", engine,
                         reason));
    return tensors_.size();
  } catch (...) {
    write_kernel_map(folder_, tensors_);
    throw;
  }

 private:
  void take(const std::string& kernel, Values values) override {
    model_.settings().poll();
    std::erase_if(values,
                  [&](const auto& entry) { return !wiring_.has(entry.first) || !wiring_.is_data(entry.first); });
    for (const std::string& name : in_order(wiring_, values))
      write(kernel.empty() ? "cluster" : kernel, name, values.at(name));
  }

  void write(const std::string& kernel, const std::string& name, const AnyValue& value) {
    if (written_.contains(name)) return;
    DumpedTensor tensor{.tensor = name, .kernel = kernel};
    const auto is_border = [&](std::string_view other) {
      return written_.contains(other) || (other != name && !wiring_.is_data(other));
    };
    for (const int index : wiring_.data_nodes(wiring_.piece({name}, is_border))) {
      tensor.nodes.push_back(wiring_.node(index).label());
      tensor.op = wiring_.node(index).op;
      tensor.engine = engine_of(wiring_.node(index));
    }
    written_.insert(name);
    for (const std::string& file : write_value(folder_, stems_.at(name), value)) {
      tensor.file = file;
      tensors_.push_back(tensor);
    }
  }

  Session& model_;
  Wiring wiring_;
  std::map<std::string, std::string> stems_;
  fs::path folder_;
  std::set<std::string, std::less<>> written_;
  std::vector<DumpedTensor> tensors_;
};

}  // namespace
}  // namespace fusewright::checking

size_t fusewright::dump(const Model& model, const AnyFeed& feed, const std::filesystem::path& folder) {
  Session& session = *model.session();
  return session.naming_source([&] {
    session.signature().check(feed);
    create_folder(folder);
    checking::remove_earlier_dump(folder);
    return checking::Dumper(session, feed, folder).write_all(feed);
  });
}
