#include "flow/clusters/dump.h"

#include <atomic>

#include "base/atomic_file.h"
#include "base/check.h"
#include "formats/dot.h"
#include "formats/onnx_writer.h"

namespace fusewright::flow {
namespace {

class DumpingExecutable final : public Executable {
 public:
  DumpingExecutable(std::unique_ptr<Executable> executable, std::string stem)
      : executable_(std::move(executable)), stem_(std::move(stem)) {}

  std::unique_ptr<Plan> bind(const SizeValues& sizes) const override {
    std::unique_ptr<Plan> plan = executable_->bind(sizes);
    if (is_written_.test_and_set()) return plan;
    for (const auto& [name, content] : plan->files()) write_atomically(fmt::format("{}_{}", stem_, name), content);
    return plan;
  }
  PrecisionByLayer layers() const override { return executable_->layers(); }
  Device device() const override { return executable_->device(); }

 private:
  std::unique_ptr<Executable> executable_;
  std::string stem_;
  mutable std::atomic_flag is_written_;
};

}  // namespace

Dump::Dump(std::filesystem::path folder) : folder_(std::move(folder)) { create_folder(folder_); }

std::unique_ptr<Executable> Dump::add(std::string_view engine, Graph cluster, std::unique_ptr<Executable> executable) {
  cluster.about.graph_name = fmt::format("cluster_{}_{}", clusters_++, engine);
  const std::string stem = folder_ / cluster.about.graph_name;
  write_atomically(stem + ".dot", write_dot(cluster));
  write_atomically(stem + ".onnx", write_onnx(cluster));
  return std::make_unique<DumpingExecutable>(std::move(executable), stem);
}

}  // namespace fusewright::flow
