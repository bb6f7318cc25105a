#include "cli/contender.h"

#include <unistd.h>

#include <cstdlib>
#include <fstream>
#include <nlohmann/json.hpp>

#include "base/check.h"
#include "base/timing.h"
#include "cli/child_process.h"
#include "cli/python_host.h"

namespace fusewright::cli {
namespace {

using nlohmann::json;

int64_t peak_memory_of(pid_t process) {
  std::ifstream status(fmt::format("/proc/{}/status", process));
  std::string word;
  while (status >> word && word != "VmHWM:") {
  }
  int64_t kilobytes = 0;
  if (!(status >> kilobytes)) fail("cannot read the peak memory of process {}", process);
  return kilobytes * 1024;
}

class LocalContender : public Contender {
 public:
  explicit LocalContender(Workload workload) : workload_(std::move(workload)) {
    workload_.options.cache = workload_.options.cache_dir.has_value();
  }

  Start start(const Feed& feed) override {
    feed_ = feed;
    const Stopwatch watch;
    model_ = std::make_unique<Model>(compile(workload_.model, workload_.options));
    model_->run(feed_);
    return {FUSEWRIGHT_VERSION, watch.seconds()};
  }

  std::vector<double> burst(double seconds) override {
    model_->run(feed_);
    std::vector<double> times;
    const Stopwatch whole;
    do {
      const Stopwatch one;
      model_->run(feed_);
      times.push_back(one.seconds());
    } while (whole.seconds() < seconds);
    return times;
  }

  int64_t peak_memory_bytes() const override { return peak_memory_of(getpid()); }
  std::vector<Tensor> outputs() override { return model_->run(feed_); }

 private:
  Workload workload_;
  Feed feed_;
  std::unique_ptr<Model> model_;
};

DType type_named(const std::string& name) {
  for (auto number = static_cast<int>(DType::Bool); number <= static_cast<int>(DType::Float64); ++number) {
    if (name_of(static_cast<DType>(number)) == name) return static_cast<DType>(number);
  }
  fail("it gave an output of type {}", name);
}

std::vector<std::string> worker_command() {
  return {python_interpreter(), program_path().replace_filename("bench_worker.py")};
}

/// bench_worker.py describes the messages.
class WorkerContender : public Contender {
 public:
  WorkerContender(Workload workload, WorkerSetting setting)
      : workload_(std::move(workload)), setting_(std::move(setting)), process_(worker_command()) {}

  Start start(const Feed& feed) override {
    json inputs = json::array();
    for (const auto& [name, tensor] : feed) {
      inputs.push_back({{"name", name}, {"dtype", name_of(tensor.type())}, {"shape", tensor.shape()}});
    }
    const Options& options = workload_.options;
    send({{"runtime", setting_.runtime},
          {"model", workload_.model.string()},
          {"threads", options.threads.value()},
          {"engines", options.engines},
          {"engine_settings",
           {{"device", options.device},
            {"fallback", options.fallback},
            {"engine_options", options.engine_options},
            {"cluster_minimum_nodes", options.clustering.minimum_nodes},
            {"cluster_maximum_nodes", options.clustering.maximum_nodes},
            {"cluster_max_iteration", options.clustering.max_iteration},
            {"cluster_ignore_pipeline", options.clustering.ignore_pipeline}}},
          {"print_passes", options.print_passes},
          {"rewrite_limit", options.rewrite_limit ? json(*options.rewrite_limit) : json()},
          {"precision", options.precision ? json(name_of(*options.precision)) : json()},
          {"plan", options.plan ? json(options.plan->source) : json()},
          {"seed", options.seed ? json(*options.seed) : json()},
          {"cache_dir", options.cache_dir ? json(options.cache_dir->string()) : json()},
          {"calibration", options.calibration ? json(options.calibration->string()) : json()},
          {"force_f32", setting_.force_f32},
          {"static_shapes", setting_.static_shapes},
          {"instruction_set", setting_.instruction_set},
          {"inputs", inputs}});
    for (const auto& [name, tensor] : feed) process_.write(tensor.data(), tensor.bytes());
    const json reply = receive();
    process_.stop();
    return {reply.at("version"), reply.at("seconds")};
  }

  std::vector<double> burst(double seconds) override {
    process_.resume();
    send({{"burst", seconds}});
    const json reply = receive();
    process_.stop();
    return reply.at("times");
  }

  int64_t peak_memory_bytes() const override { return peak_memory_of(process_.id()); }

  std::vector<Tensor> outputs() override {
    process_.resume();
    send({{"outputs", true}});
    const json reply = receive();
    std::vector<Tensor> tensors;
    for (const json& output : reply.at("outputs")) {
      const Tensor& tensor = tensors.emplace_back(type_named(output.at("dtype")), output.at("shape").get<Shape>());
      process_.read(tensor.data(), tensor.bytes());
    }
    process_.stop();
    return tensors;
  }

 private:
  void send(const json& message) const {
    const std::string line = message.dump() + "\n";
    process_.write(line.data(), line.size());
  }

  json receive() {
    json reply = json::parse(process_.read_line());
    if (reply.contains("failure")) throw Error(reply.at("failure").get<std::string>());
    return reply;
  }

  Workload workload_;
  WorkerSetting setting_;
  ChildProcess process_;
};

}  // namespace

std::unique_ptr<Contender> make_local_contender(const Workload& workload) {
  return std::make_unique<LocalContender>(workload);
}

std::unique_ptr<Contender> make_worker_contender(const Workload& workload, WorkerSetting setting) {
  return std::make_unique<WorkerContender>(workload, std::move(setting));
}

}  // namespace fusewright::cli
