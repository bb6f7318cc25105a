#include <fmt/format.h>

#include <CLI/CLI.hpp>

#include "base/terminal.h"
#include "cli/bench.h"
#include "cli/calibrate.h"
#include "cli/check.h"
#include "cli/compare.h"
#include "cli/doctor.h"
#include "cli/info.h"
#include "cli/ops.h"
#include "cli/python_host.h"
#include "cli/run.h"
#include "cli/tune.h"
#include "cli/warm.h"

namespace fusewright::cli {
namespace {

/// Leaves out the C++ types and the exclusions that CLI11 would list.
class PlainHelp final : public CLI::Formatter {
 public:
  PlainHelp() { column_width(38); }

  std::string make_option_opts(const CLI::Option* option) const override {
    if (option->get_type_size() == 0 || option->get_positional()) return "";
    static const std::map<std::string, std::string> kPlain{
        {"TEXT", "NAME"}, {"INT", "N"}, {"UINT", "N"}, {"FLOAT", "X"}};
    const std::string full = option->get_type_name();
    const std::string type = full.substr(0, full.find(':'));
    return " " + (kPlain.contains(type) ? kPlain.at(type) : type);
  }

  std::string make_option_desc(const CLI::Option* option) const override {
    const std::string usual = option->get_default_str();
    return option->get_description() + (usual.empty() ? "" : ". Default: " + usual) +
           (option->get_required() && !option->get_positional() ? " (required)" : "");
  }
};

std::string usage_error(const CLI::App* app, const CLI::Error& error) {
  const std::vector<CLI::App*> chosen = app->get_subcommands();
  if (!chosen.empty())
    return fmt::format("fusewright: {}\nSee 'fusewright {} --help'.\n", printable(error.what()), chosen[0]->get_name());
  const std::vector<std::string> words = app->remaining();
  return words.empty() ? app->help()
                       : fmt::format("fusewright: '{}' is no command\nSee 'fusewright --help'.\n", printable(words[0]));
}

void add_engine_options(CLI::App& command, Options& options) {
  command.add_option("--device", options.device, "cpu, cuda or cuda:N; for explain also a GPU's kind, as cuda:sm_90");
  command.add_flag_callback(
      "--no-fallback", [&] { options.fallback = false; }, "Fail for a node that the named engines decline");
  const auto set_options = [&](const std::vector<std::string>& texts) {
    for (const std::string& text : texts) set_engine_option(text, options);
  };
  command.add_option_function<std::vector<std::string>>("--engine-option", set_options, "An option of one engine")
      ->type_name("ENGINE.NAME=VALUE")
      ->allow_extra_args(false);
  Clustering& limits = options.clustering;
  command.add_option("--cluster-minimum-nodes", limits.minimum_nodes, "Leave smaller clusters to later engines");
  command.add_option("--cluster-maximum-nodes", limits.maximum_nodes, "Split larger clusters");
  command.add_option("--cluster-max-iteration", limits.max_iteration, "Rounds of merging; -1 for no limit");
  command.add_flag_callback(
      "--cluster-keep-pipeline", [&] { limits.ignore_pipeline = false; }, "Merge no nodes if that delays another");
  command.add_option("--dump-dir", options.dump_dir, "Write each cluster as ONNX and DOT, with its code")
      ->type_name("DIR");
}

CLI::App& add_command(CLI::App& app, const std::string& name, const std::string& description, Workload& workload) {
  CLI::App& command = *app.add_subcommand(name, description);
  Options& options = workload.options;
  command.add_option("model", workload.model, "An ONNX or kernel JSON file")->required();
  command.option_defaults()->group("Engines");
  command.add_option("--engines", options.engines, "In order of priority, or auto. Default: native")
      ->type_name("A,B")
      ->delimiter(',')
      ->allow_extra_args(false);
  add_engine_options(command, options);
  command.add_option("--threads", options.threads, "Default: all that this process may use");
  command
      .add_option_function<std::string>(
          "--plan", [&](const std::string& path) { options.plan = PrecisionPlan::load(path); },
          "A plan that tune wrote")
      ->type_name("FILE")
      ->group("Precision");
  command.option_defaults()->group("Cache and debugging");
  command.add_option("--seed", options.seed, "For random ops that have no seed of their own")
      ->check(CLI::NonNegativeNumber);
  command.add_option("--cache-dir", options.cache_dir, "Default: FUSEWRIGHT_CACHE_DIR, or else the XDG cache folder")
      ->type_name("DIR");
  command.add_flag_callback(
             "--no-cache", [&] { options.cache = false; }, "Neither read nor write the cache")
      ->excludes("--cache-dir");
  command.add_flag("--print-passes", options.print_passes, "Print each rewrite and pass to stderr");
  command.add_option("--stop-after-rewrite", options.rewrite_limit, "Apply only the first N rewrites")->type_name("N");
  command.option_defaults()->group("Options");
  return command;
}

/// A command that runs the model on one set of inputs.
CLI::App& add_running_command(CLI::App& app, const std::string& name, const std::string& description,
                              Workload& workload) {
  CLI::App& command = add_command(app, name, description, workload);
  command.option_defaults()->group("Inputs");
  command.add_option("--input", workload.input_files, "Read an input from a file; the others are seeded random data")
      ->type_name("NAME=FILE.npy")
      ->allow_extra_args(false);
  command.add_option("--inputs", workload.input_folder, "Read inputs from the files NAME.npy in a folder")
      ->type_name("DIR")
      ->check(CLI::ExistingDirectory);
  command.add_option("--shape", workload.shapes, "The shape of a random input")
      ->type_name("NAME=1x128")
      ->allow_extra_args(false);
  command.option_defaults()->group("Precision");
  command
      .add_option_function<std::string>(
          "--precision", [&](const std::string& text) { workload.options.precision = parse_precision(text); },
          "Force one, such as int16 or int8, on every layer, with no check of the error")
      ->excludes("--plan");
  command.add_option("--calibration", workload.options.calibration, "Run in static int8 by this calibration table")
      ->type_name("FILE")
      ->excludes("--plan");
  command.option_defaults()->group("Options");
  return command;
}

CLI::Option* add_samples_option(CLI::App& command, std::filesystem::path& folder) {
  return command.add_option("--samples", folder, "A folder of .npz files, of sub-folders of NAME.npy or of .npy files")
      ->type_name("DIR");
}

void add_explain_options(CLI::App& command, ExplainOptions& options) {
  command.add_option("--html", options.page, "Also write it as one web page, with the graph")->type_name("FILE");
  command.get_option("--dump-dir")->description("Write each cluster with its code, and each kernel as kernel JSON");
  command.add_option("--kernel-json", options.kernel_json, "The options of kernel JSON's writer that are on")
      ->capture_default_str()
      ->delimiter(',')
      ->allow_extra_args(false)
      ->needs("--dump-dir");
}

void add_tune_options(CLI::App& command, TuneOptions& options) {
  command.add_option("--tolerance", options.tolerance, "The most relative L2 error against fp32, such as 1e-3");
  add_samples_option(command, options.samples);
  command.add_option("--pin", options.pins, "Fix the precision of a node")
      ->type_name("NODE=PRECISION")
      ->allow_extra_args(false);
  command.add_option("-o,--output", options.output, "Where to write the plan")->type_name("FILE")->required();
  command.get_option("--plan")->description("An earlier plan, whose tolerance and pins are the defaults");
}

void add_calibrate_options(CLI::App& command, CalibrateOptions& options) {
  add_samples_option(command, options.samples)->required();
  command.add_option("--method", options.method, "entropy, percentile or min-max")->capture_default_str();
  command.add_option("-o,--output", options.output, "Where to write the table")->type_name("FILE")->required();
  command.remove_option(command.get_option("--plan"));
}

void add_bench_options(CLI::App& command, BenchOptions& options) {
  command.add_option("--against", options.peers, "Peers: onnxruntime, openvino, openvino-f32 or xla")
      ->type_name("A,B")
      ->delimiter(',')
      ->allow_extra_args(false)
      ->check(CLI::IsMember({"onnxruntime", "openvino", "openvino-f32", "xla"}));
  command.add_option("--quantised", options.quantised, "Also run a peer on its own quantised form of the model")
      ->type_name("PEER=FILE")
      ->allow_extra_args(false);
  command.add_option("--seconds", options.seconds, "Time spent on each contender")
      ->capture_default_str()
      ->check(CLI::PositiveNumber);
  command.add_option("--rounds", options.rounds, "Bursts that the time is divided into")
      ->capture_default_str()
      ->check(CLI::PositiveNumber);
  command.add_flag("--no-check", options.skip_check, "Skip the reference run, and so the errors");
  command.add_flag("--json", options.json, "Print JSON");
}

void add_check_options(CLI::App& command, CheckFlags& flags) {
  CheckOptions& options = flags.options;
  command.add_option("--tolerance", options.tolerance,
                     "The most error of an output. Default: the plan's, or 1e-3 in fp32");
  command.add_option("--against", options.against, "The engine whose results count as right")->capture_default_str();
  command.add_option("--golden", options.golden, "Compare a quantised file with this float original")
      ->type_name("FILE");
  command.add_option("--reduce", options.reduce, "Write the smallest failing model, with its inputs, to this folder")
      ->type_name("DIR")
      ->excludes("--golden");
  command.add_flag("--json", flags.json, "Print JSON");
  command.add_option("--csv", flags.csv, "Also write the table as CSV")->type_name("FILE");
  command.add_option("--html", flags.page, "Also write one web page, with a plot of the errors")->type_name("FILE");
}

int dispatch(int argc, char** argv) {
  CLI::App app("Compiles ONNX models to fused machine code and runs them.", "fusewright");
  app.set_version_flag("--version", FUSEWRIGHT_VERSION);
  app.formatter(std::make_shared<PlainHelp>());
  app.failure_message(usage_error);
  app.require_subcommand(1);
  Workload workload;

  std::filesystem::path output_folder;
  add_running_command(app, "run", "Run once and summarise the outputs", workload)
      .callback([&] { run_command(workload, output_folder); })
      ->add_option("--output", output_folder, "Write each output to NAME.npy in this folder")
      ->type_name("DIR");

  BenchOptions bench_options;
  CLI::App& bench =
      add_running_command(app, "bench", "Measure time, memory and error, alone or beside peers", workload);
  add_bench_options(bench, bench_options);
  bench.callback([&] { bench_command(workload, bench_options); });

  TuneOptions tune_options;
  CLI::App& tune =
      add_command(app, "tune", "Find the fastest precisions and engines that keep an error budget", workload);
  add_tune_options(tune, tune_options);
  tune.callback([&] { tune_command(workload, tune_options); });

  CalibrateOptions calibrate_options;
  CLI::App& calibrate = add_command(app, "calibrate", "Find static int8 scales, and write TensorRT's table", workload);
  add_calibrate_options(calibrate, calibrate_options);
  calibrate.callback([&] { calibrate_command(workload, calibrate_options); });

  ExplainOptions explain_options;
  CLI::App& explain =
      add_running_command(app, "explain", "Say where each node runs, and each kernel's time and floor", workload);
  add_explain_options(explain, explain_options);
  explain.callback([&] { explain_command(workload, explain_options); });

  int status = 0;
  CheckFlags check_flags;
  CLI::App& check =
      add_running_command(app, "check", "Measure each kernel's error, and name the node that is wrong", workload);
  add_check_options(check, check_flags);
  check.callback([&] { status = check_command(workload, check_flags) ? 0 : 1; });

  add_running_command(app, "dump", "Write the tensors at the borders of the kernels, for compare", workload)
      .callback([&] { dump_command(workload, output_folder); })
      ->add_option("-o,--output", output_folder, "The folder for NAME.npy and kernels.json")
      ->type_name("DIR")
      ->required();

  add_running_command(app, "warm", "Fill the cache, so that later processes start at once", workload).callback([&] {
    warm_command(workload);
  });

  app.add_subcommand("info", "Print a model's inputs, outputs and metadata")
      ->callback([&] { info_command(workload.model); })
      ->add_option("model", workload.model, "An ONNX or kernel JSON file")
      ->required();

  const std::span arguments(argv, argc);
  define_ops_command(add_running_command(app, "ops", "List what each engine takes, or refuses of a model", workload),
                     workload, arguments, status);

  app.add_subcommand("doctor", "Say what works on this machine")->callback(doctor_command);

  for (const DumpCommand& command : kDumpCommands) app.add_subcommand(command.name, command.description);  // For help.

  app.parse_complete_callback([&] {
    if (needs_python(workload.options) || needs_python({.engines = {check_flags.options.against}}))
      continue_in_python(arguments);
    set_example(workload);
  });
  try {
    app.parse(argc, argv);
  } catch (const Unsupported&) {
    if (workload.options.fallback) continue_in_python(arguments);  // ONNX Runtime may have the op.
    throw;
  } catch (const CLI::ParseError& error) {
    constexpr int kUsageError = 2;
    return app.exit(error) == 0 ? 0 : kUsageError;
  }
  return status;
}

int run_program(int argc, char** argv) {
  try {
    const std::optional<int> status = run_dump_command(std::span(argv, argc));
    return status ? *status : dispatch(argc, argv);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "fusewright: %s\n", printable_lines(error.what()).c_str());
    return 1;
  }
}

}  // namespace
}  // namespace fusewright::cli

int main(int argc, char** argv) { return fusewright::cli::run_program(argc, argv); }

/// For bin/host.py. The first argument is the program's path.
extern "C" int fusewright_hosted_main(int argc, char** argv) {
  fusewright::cli::set_hosted(argv[0]);
  return fusewright::cli::run_program(argc, argv);
}
