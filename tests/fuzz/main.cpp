// usage: fuzz SEED_FOLDER SCRATCH_FILE CASES FIRST_CASE
// Each case is a mutated seed that its number decides. It must give a result or an `Error`.

#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <fstream>
#include <future>
#include <map>
#include <set>

#include "base/check.h"
#include "base/mapped_file.h"
#include "dumps.h"
#include "formats/npy.h"
#include "formats/npz.h"
#include "fusewright/fusewright.h"
#include "mutation.h"

namespace fusewright::fuzz {
namespace {

namespace fs = std::filesystem;

#ifdef __has_feature
constexpr bool kChecksRaces = __has_feature(thread_sanitizer);
#else
constexpr bool kChecksRaces = false;
#endif

/// A mutated count may ask for any amount of honest work.
constexpr unsigned kSecondsForCase = 3;

/// Shared with the process that runs the cases, so that it outlives a crash.
struct Progress {
  int64_t next;
  int64_t accepted;
};

Feed make_feed(const Model& model, Random& random) {
  Feed feed;
  for (const TensorInfo& input : model.inputs()) {
    Shape shape;
    for (const TensorInfo::Axis& axis : input.shape.value_or(std::vector<TensorInfo::Axis>())) {
      shape.push_back(std::holds_alternative<int64_t>(axis) ? std::get<int64_t>(axis)
                                                            : static_cast<int64_t>(random() % 5));
    }
    const Tensor& tensor = feed[input.name] = Tensor(input.type.value(), shape);
    const uint8_t bits = random() % 2 == 0 && tensor.type() != DType::Bool ? 0xFF : 0;
    std::generate_n(static_cast<uint8_t*>(tensor.data()), tensor.bytes(), [&] { return random() & bits; });
  }
  return feed;
}

void run_model(const fs::path& file, Random& random) {
  const char* const engine = kChecksRaces || random() % 4 == 0 ? "native" : "reference";
  const Model model = compile(file, {.threads = kChecksRaces ? 2 : 1, .engines = {engine}, .cache = false});
  std::vector<std::future<void>> runs(kChecksRaces ? 4 : 1);
  for (std::future<void>& run : runs) {
    run = std::async(kChecksRaces ? std::launch::async : std::launch::deferred,
                     [&model, feed = make_feed(model, random)] { model.run_any({feed.begin(), feed.end()}); });
  }
  for (std::future<void>& run : runs) run.get();
}

class Fuzzer {
 public:
  Fuzzer(const fs::path& seeds, fs::path scratch) : scratch_(std::move(scratch)) {
    for (const fs::path& path : std::set<fs::path>(fs::directory_iterator(seeds), {}))
      seeds_[path.extension()].push_back(path);
  }

  /// Whether the mutated file was accepted.
  bool run(int64_t number) const {
    constexpr std::array kKinds{".npy",  ".npz",   ".json", ".info",  ".info",        ".dump", ".dump",
                                ".dump", ".dump1", ".nano", ".rules", ".safetensors", ".map"};
    Random random(number);
    const size_t draw = kChecksRaces ? kKinds.size() : random() % 29;
    const std::string kind = draw < kKinds.size() ? kKinds.at(draw) : ".onnx";
    const std::vector<fs::path>& seeds = seeds_.at(kind);
    std::string bytes(MappedFile(seeds[random() % seeds.size()]).bytes());
    const std::map<std::string, decltype(&mutate_json)> well_formed{
        {".onnx", mutate_message}, {".dump1", mutate_message}, {".dump", mutate_dump},
        {".info", mutate_json},    {".map", mutate_json},      {".rules", mutate_json}};
    for (size_t changes = kChecksRaces ? 0 : 1 + random() % 2; changes > 0; --changes) {
      const bool keeps_form = random() % 8 != 0 && well_formed.contains(kind);
      bytes = keeps_form ? well_formed.at(kind)(bytes, random) : mutate_bytes(bytes, random);
    }
    std::ofstream(scratch_, std::ios::binary) << bytes;
    try {
      if (kind == ".onnx" || kind == ".info") run_model(scratch_, random);
      if (kind == ".npy") read_npy(scratch_);
      if (kind == ".npz") read_npz(scratch_);
      if (kind == ".json") PrecisionPlan::load(scratch_).json();
      use_compared_file(kind, scratch_);
      return true;
    } catch (const Error&) {
      return false;
    }
  }

 private:
  std::map<std::string, std::vector<fs::path>> seeds_;
  fs::path scratch_;
};

/// Runs cases in a child until one ends it, and gives its status.
int run_until_failure(const Fuzzer& fuzzer, Progress& progress, int64_t end) {
  if (fork() == 0) {
    for (; progress.next < end; ++progress.next) {
      alarm(kSecondsForCase);
      progress.accepted += fuzzer.run(progress.next) ? 1 : 0;
    }
    alarm(0);
    std::exit(0);  // NOLINT(concurrency-mt-unsafe): leaks are looked for on the way out.
  }
  int status = 0;
  wait(&status);
  return status;
}

int fuzz(const fs::path& seeds, const fs::path& scratch, int64_t cases, int64_t first) {
  const Fuzzer fuzzer(seeds, scratch);
  auto& progress = *static_cast<Progress*>(
      mmap(nullptr, sizeof(Progress), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0));
  int failures = 0;
  int slow = 0;
  for (progress.next = first; progress.next < first + cases; ++progress.next) {
    const int status = run_until_failure(fuzzer, progress, first + cases);
    if (status == 0) break;
    const bool is_slow = WIFSIGNALED(status) && WTERMSIG(status) == SIGALRM;
    ++(is_slow ? slow : failures);
    const fs::path kept = fmt::format("{}-{}", scratch.string(), progress.next);
    fs::rename(scratch, kept);
    fmt::print(stderr, "case {} {}: {}\n", progress.next, is_slow ? "was stopped as slow" : "FAILED", kept.string());
  }
  fmt::print("{} cases: {} accepted, {} slow, {} failed\n", cases, progress.accepted, slow, failures);
  return failures == 0 && progress.accepted > 0 ? 0 : 1;
}

}  // namespace
}  // namespace fusewright::fuzz

int main(int count, char** arguments) {  // NOLINT(bugprone-exception-escape): one that escapes is a finding.
  if (count != 5) return 2;
  return fusewright::fuzz::fuzz(arguments[1], arguments[2], std::stoll(arguments[3]), std::stoll(arguments[4]));
}
