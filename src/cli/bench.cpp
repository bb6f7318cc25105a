#include "cli/bench.h"

#include <algorithm>
#include <cmath>

#include "base/terminal.h"
#include "base/thread_pool.h"
#include "base/timing.h"
#include "cli/bench_report.h"
#include "cli/contender.h"
#include "formats/model_file.h"
#include "model/explain.h"
#include "model/open_session.h"
#include "precision/accuracy.h"

namespace fusewright::cli {
namespace {

/// A contender and what is known of it so far. Entries of one name are settings, of which the fastest is reported.
struct Entry {
  BenchRow row;
  std::unique_ptr<Contender> contender;  ///< Null once it has failed or finished.
  std::vector<double> times;
  std::vector<Tensor> outputs;
};

/// The instruction set that we are held to; empty if we use the machine's best.
std::string lowered_instruction_set() {
  const auto untuned = [](const std::string& name) { return name.substr(0, name.find('-')); };
  const std::string chosen = untuned(chosen_instruction_set());
  return chosen == untuned(runnable_instruction_sets().front()) ? "" : chosen;
}

/// OpenVINO keeps what is not quantised in f32, or leaves it to its default.
void add_quantised(std::vector<Entry>& entries, Workload workload, const std::string& text,
                   const std::string& held_to) {
  const std::string peer = text.substr(0, text.find('='));
  if (peer == text || (peer != "onnxruntime" && peer != "openvino")) {
    fail("expected --quantised onnxruntime=FILE or openvino=FILE, given '{}'", text);
  }
  workload.model = text.substr(peer.size() + 1);
  const bool is_openvino = peer == "openvino";
  for (const bool force_f32 : {true, false}) {
    if (!force_f32 && !is_openvino) continue;
    entries.push_back({{.name = peer + "-int8",
                        .setting = is_openvino && force_f32 ? "with f32" : "",
                        .full_precision = false,
                        .same_instruction_set = is_openvino || held_to.empty()},
                       make_worker_contender(workload, {peer, force_f32, true, held_to})});
  }
}

std::vector<Entry> line_up(const Workload& workload, const BenchOptions& options, bool has_free_axes) {
  const std::vector<std::string>& peers = options.peers;
  std::vector<Entry> entries;
  // Beside peers we too are called from Python, so that all bear the same overhead and the same memory.
  entries.push_back({{.name = "fusewright"},
                     peers.empty() && options.quantised.empty() ? make_local_contender(workload)
                                                                : make_worker_contender(workload, {"fusewright"})});
  const auto wanted = [&](std::string_view peer) { return std::ranges::count(peers, peer) > 0; };
  const std::string held_to = lowered_instruction_set();
  if (wanted("onnxruntime")) {
    entries.push_back({{.name = "onnxruntime", .same_instruction_set = held_to.empty()},
                       make_worker_contender(workload, {"onnxruntime"})});
  }
  const auto add_openvino = [&](const std::string& name, bool force_f32) {
    for (const bool reshape : {false, true}) {
      if (reshape && !has_free_axes) continue;
      entries.push_back({{.name = name, .setting = reshape ? "reshaped" : "as declared", .full_precision = force_f32},
                         make_worker_contender(workload, {"openvino", force_f32, reshape, held_to})});
    }
  };
  if (wanted("openvino") || wanted("openvino-f32")) add_openvino("openvino-f32", true);
  if (wanted("openvino")) add_openvino("openvino-default", false);
  if (wanted("xla")) {
    entries.push_back(
        {{.name = "xla", .same_instruction_set = held_to.empty()}, make_worker_contender(workload, {"xla"})});
  }
  for (const std::string& text : options.quantised) add_quantised(entries, workload, text, held_to);
  return entries;
}

/// A peer that fails drops out, with the reason; if we fail, so does the command.
template <class Step>
void for_each_contender(std::vector<Entry>& entries, const Step& step) {
  for (Entry& entry : entries) {
    try {
      if (entry.contender) step(entry);
    } catch (const Error& error) {
      if (&entry == &entries.front()) throw;
      entry.row.failure = error.what();
      entry.contender.reset();
    }
  }
}

void race(std::vector<Entry>& entries, const Feed& feed, const BenchOptions& options) {
  StatusLine status;
  for_each_contender(entries, [&](Entry& entry) {
    status.show("starting " + entry.row.name);
    const Contender::Start start = entry.contender->start(feed);
    entry.row.version = start.version;
    entry.row.first_run_seconds = start.seconds;
  });
  for (int round = 0; round < options.rounds; ++round) {
    status.show(fmt::format("timing: round {} of {}", round + 1, options.rounds));
    for_each_contender(entries, [&](Entry& entry) {
      const std::vector<double> times = entry.contender->burst(options.seconds / options.rounds);
      entry.times.insert(entry.times.end(), times.begin(), times.end());
    });
  }
  for_each_contender(entries, [&](Entry& entry) {
    entry.row.runs = entry.times.size();
    entry.row.median_seconds = median(entry.times);
    entry.row.p99_seconds = quantile(entry.times, 0.99);
    entry.row.peak_memory_bytes = entry.contender->peak_memory_bytes();
    if (!options.skip_check) entry.outputs = entry.contender->outputs();
    entry.contender.reset();
  });
}

/// Sets each entry's error, and returns the caveats.
std::vector<std::string> check(std::vector<Entry>& entries, const Workload& workload, const Feed& feed) {
  StatusLine status;
  status.show("running the reference engine");
  const std::vector<Tensor> references =
      compile(workload.model, {.threads = workload.options.threads, .engines = {"reference"}, .in_place = false})
          .run(feed);
  std::vector<std::string> caveats;
  for (Entry& entry : entries) {
    if (!entry.row.failure.empty()) continue;
    Accuracy accuracy = measure_accuracy(entry.outputs, references);
    entry.row.error = accuracy.error;
    if (&entry == &entries.front()) caveats = std::move(accuracy.caveats);
  }
  return caveats;
}

void add_fastest_settings(BenchReport& report, const std::vector<Entry>& entries) {
  const auto rank = [&](const BenchRow& row) {
    return std::tuple(!row.failure.empty(), report.exceeds_bound(row), row.median_seconds);
  };
  for (const Entry& entry : entries) {
    if (report.rows.empty() || report.rows.back().name != entry.row.name) {
      report.rows.push_back(entry.row);
    } else if (rank(entry.row) < rank(report.rows.back())) {
      report.rows.back() = entry.row;
    }
  }
}

void add_floor(BenchReport& report, Workload workload, const Feed& feed) {
  workload.options.print_passes = false;
  const std::shared_ptr<Session> session = open_session(workload.model, workload.options);
  report.engine = session->engine_description();
  const MachineLimits limits = measure_machine_limits(session->threads());
  for (const KernelProfile& kernel : session->profile(session->signature().check(feed))) {
    report.floor_seconds += floor_seconds(kernel, limits);
    report.weight_seconds += kernel.weight_bytes / limits.bytes_per_second;
  }
}

/// A plan's tolerance is the bound for all. Where none applies, peers are held to the error that we have.
void set_tolerance(BenchReport& report, const Options& options, const BenchRow& ours) {
  if (options.plan && options.plan->check && !options.plan->check->custom_metric) {
    report.tolerance = options.plan->check->tolerance;
  } else if ((options.plan || options.precision || options.calibration) && ours.error && std::isfinite(*ours.error)) {
    report.tolerance = std::max(report.tolerance, *ours.error);
  }
}

void add_method_notes(BenchReport& report) {
  report.notes.emplace_back(report.rows.size() > 1
                                ? "Peak memory is that of a whole Python process with NumPy and the inputs."
                                : "Peak memory is that of this whole process, with the inputs.");
  if (std::ranges::count(report.rows, "xla", &BenchRow::name) > 0)
    report.notes.emplace_back("XLA reads no ONNX, so it runs the StableHLO that Fusewright writes.");
  const std::string held_to = lowered_instruction_set();
  if (held_to.empty()) return;
  for (const BenchRow& row : report.rows) {
    if (row.name == "onnxruntime" || row.name == "xla") {
      report.notes.push_back(fmt::format("{} cannot be held to {}: it ran unrestricted, and sets no ratio.",
                                         row.name == "xla" ? "XLA" : "ONNX Runtime", held_to));
    } else if (row.name == "openvino-f32") {
      report.notes.push_back(fmt::format(
          "OpenVINO is held to {}, except for the f32 matmuls that it gives to MLAS, which has no such limit.",
          held_to));
    }
  }
}

}  // namespace

void bench_command(Workload workload, const BenchOptions& options) {
  workload.options.threads = workload.options.threads.value_or(available_threads());
  const Signature signature(read_model_file(workload.model));
  const Feed feed = load_inputs(workload, signature);
  const bool has_free_axes = std::ranges::any_of(signature.inputs(), [](auto& info) { return !fixed_shape(info); });

  std::vector<Entry> entries = line_up(workload, options, has_free_axes);
  race(entries, feed, options);

  // The reference and the floor come last, so that they count towards nobody's peak memory.
  BenchReport report{.model = workload.model.string(), .threads = *workload.options.threads};
  if (!options.skip_check) {
    for (const std::string& caveat : check(entries, workload, feed)) {
      report.notes.push_back(fmt::format("Warning: in the reference, {}.", caveat));
    }
  }
  set_tolerance(report, workload.options, entries.front().row);
  add_fastest_settings(report, entries);
  add_floor(report, workload, feed);
  add_method_notes(report);

  fmt::print("{}", options.json ? to_json(report) : to_text(report));
  if (const BenchRow& ours = report.rows.front(); report.exceeds_bound(ours)) {
    fail("{}: the error of {:.1e} exceeds the bound of {:.1e}", report.model, *ours.error, report.error_bound());
  }
}

}  // namespace fusewright::cli
