#include "cli/doctor.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cstdio>
#include <fstream>
#include <random>

#include "base/thread_pool.h"
#include "cache/folder.h"
#include "cli/child_process.h"
#include "cli/python_host.h"
#include "device/device.h"
#include "engines/native/native_engine.h"
#include "fusewright/calibration.h"
#include "model/open_session.h"
#include "precision/accuracy.h"

namespace fusewright::cli {
namespace {

void print(std::string_view topic, std::string_view text) { fmt::print("{:<24}{}\n", topic, text); }

std::string cpu_name() {
  std::ifstream description("/proc/cpuinfo");
  for (std::string line; std::getline(description, line);) {
    if (line.starts_with("model name")) return line.substr(std::min(line.find(':') + 2, line.size()));
  }
  return "unnamed";
}

std::string cache_status() {
  const cache::Folder folder(std::nullopt);
  if (folder.path().empty()) return "none: set FUSEWRIGHT_CACHE_DIR, or every process generates its code anew";
  const std::string path = folder.path().string();
  if (const std::optional<std::string> reason = folder.distrust())
    return fmt::format("{}: not used: {}", path, *reason);
  return fmt::format("{}: {}, {} of {} MB used", path, folder.is_writable() ? "writable" : "read-only",
                     folder.stored_bytes() >> 20, folder.most_bytes() >> 20);
}

std::string gpu_status() {
  try {
    const cuda::Gpu& gpu = cuda::gpu({Device::Kind::Cuda});
    return fmt::format("{} (sm_{})", gpu.name, gpu.architecture);
  } catch (const Error& missing) {
    return fmt::format("none: {}", missing.what());
  }
}

/// Reads the package's metadata, so that no peer is imported.
std::string peer_status(const std::string& package) {
  const std::string python = python_interpreter();
  ChildProcess asked({python, "-c",
                      "import importlib.metadata as m, os, sys\n"
                      "found = next(iter(m.distributions(name=sys.argv[1])), None)\n"
                      "os.write(0, (found.version if found else 'not installed').encode() + b'\\n')",
                      package});
  return fmt::format("{} (in {})", asked.read_line(), python);
}

Tensor random_floats(Shape shape, std::mt19937& generator) {
  Tensor tensor(DType::Float32, std::move(shape));
  std::normal_distribution<float> normal(0, 0.25F);
  for (float& element : tensor.as<float>()) element = normal(generator);
  return tensor;
}

/// A convolution and a matmul with an activation each, in generated code and on the reference engine.
class SelfTest {
 public:
  SelfTest() {
    std::mt19937 generator(kSeed);  // NOLINT(bugprone-random-generator-seed): the same test each time.
    graph_.inputs = {{.name = "x", .type = DType::Float32}};
    graph_.outputs = {{.name = "y"}};
    graph_.opsets = {{"", kOpset}};
    graph_.constants = {{"filter", {random_floats({32, 16, 3, 3}, generator), nullptr, true}},
                        {"matrix", {random_floats({64, 48}, generator), nullptr, true}}};
    graph_.nodes = {{.op = "Conv", .inputs = {"x", "filter"}, .outputs = {"a"}},
                    {.op = "Relu", .inputs = {"a"}, .outputs = {"b"}},
                    {.op = "MatMul", .inputs = {"b", "matrix"}, .outputs = {"c"}},
                    {.op = "Tanh", .inputs = {"c"}, .outputs = {"y"}}};
    feed_ = {{"x", random_floats({1, 16, 12, 66}, generator)}};
    reference_ = Model(open({.engines = {"reference"}})).run(feed_);
  }

  std::vector<Precision> precisions() const {
    std::vector<Precision> all = open({})->lower_precisions();
    all.insert(all.begin(), Precision::Float32);
    return all;
  }

  std::string run(Precision precision) const {
    const double error = measure_accuracy(model_in(precision).run(feed_), reference_).error.value();
    const double bound = precision == Precision::Float32 ? 1e-5 : 0.1;
    if (!(error <= bound)) fail("its error is {:.1e}, where {:.0e} is the most", error, bound);
    return fmt::format("passed, with an error of {:.1e}", error);
  }

 private:
  static constexpr int kSeed = 1;
  static constexpr int kOpset = 17;

  std::shared_ptr<Session> open(Options options) const {
    options.cache = false;
    return open_session("the self-test", graph_, std::move(options));
  }

  Model model_in(Precision precision) const {
    if (precision != Precision::Int8Static) return Model(open({.precision = precision}));
    const Calibrator calibrator(model_in(Precision::Int8), CalibrationMethod::MinMax);
    calibrator.recording().run(feed_);
    return calibrator.calibrated();
  }

  Graph graph_;
  Feed feed_;
  std::vector<Tensor> reference_;
};

/// Prints what `check` says, or why it failed. Returns whether it succeeded.
template <class Check>
bool report(std::string_view topic, const Check& check) {
  try {
    print(topic, check());
    return true;
  } catch (const std::exception& error) {
    print(topic, fmt::format("FAILED: {}", error.what()));
    return false;
  }
}

}  // namespace

void doctor_command() {
  print("fusewright", FUSEWRIGHT_VERSION);
  print("cpu", cpu_name());
  print("threads", fmt::format("{}, by affinity and the cgroup quota", available_threads()));
  print("instruction sets", fmt::to_string(fmt::join(runnable_instruction_sets(), ", ")));
  const bool has_target = report("in use", chosen_instruction_set);
  bool works = report("cache", cache_status) && has_target;
  print("gpu", gpu_status());
  for (const std::string package : {"onnxruntime", "openvino"}) report(package, [&] { return peer_status(package); });
  if (works) {
    const SelfTest test;
    for (const Precision precision : test.precisions()) {
      works &= report(fmt::format("self-test {}", name_of(precision)), [&] { return test.run(precision); });
    }
  }
  std::fflush(stdout);
  if (!works) fail("models cannot run correctly here");
}

}  // namespace fusewright::cli
