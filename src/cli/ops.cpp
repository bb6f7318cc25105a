#include "cli/ops.h"

#include <CLI/CLI.hpp>
#include <fstream>

#include "audit/findings.h"
#include "audit/refusals.h"
#include "audit/survey.h"
#include "audit/tables.h"
#include "base/check.h"
#include "base/terminal.h"
#include "cli/child_process.h"
#include "cli/python_host.h"
#include "formats/model_file.h"

namespace fusewright::cli {
namespace {

// As diff(1) has them.
constexpr int kFindings = 1;
constexpr int kTrouble = 2;

const std::map<std::string, std::string (*)(const audit::Listing&)> kFormats{{"table", audit::to_table},
                                                                             {"json", audit::to_json},
                                                                             {"paddle", audit::to_paddle},
                                                                             {"markdown", audit::to_markdown}};

struct OpsOptions {
  std::string format = "table";
  bool aten = false;
  std::filesystem::path old_listing;
  std::filesystem::path new_listing;
};

/// The file may be a pipe.
audit::Listing load_listing(const std::filesystem::path& path) {
  std::ifstream file(path, std::ios::binary);
  const std::string text(std::istreambuf_iterator<char>(file), {});
  return in_context([&] { return path.string(); }, [&] { return audit::read_listing(text); });
}

int diff_command(const OpsOptions& options) {
  try {
    const auto findings = audit::findings(load_listing(options.old_listing), load_listing(options.new_listing));
    for (const std::string& line : findings) fmt::print("{}\n", printable(line));
    return findings.empty() ? 0 : kFindings;
  } catch (const Error& error) {
    remark(fmt::format("fusewright: {}", error.what()));
    return kTrouble;
  }
}

void api_command(std::span<char*> arguments) {
  const auto name = std::ranges::find(arguments, std::string_view("api"));
  become_script("api_audit.py", {name + 1, arguments.end()});
  fail("cannot run '{}'", python_interpreter());
}

audit::Listing aten_listing() {
  ChildProcess worker({python_interpreter(), program_path().replace_filename("aten_worker.py")});
  return audit::read_listing(worker.read_line());
}

std::vector<std::string> engines_for(const Options& options) {
  std::vector<std::string> engines = audit::engines_on(options.device, options, remark);
  std::erase(engines, "reference");  // It takes what `native` does, and is slow to run a model.
  return engines;
}

void print_refusals(const Workload& workload, const std::vector<std::string>& engines, const std::string& format) {
  if (format != "table" && format != "json")
    fail("a model's refusals have no format '{}': choose table or json", format);
  const Graph model = read_model_file(workload.model);
  const AnyFeed feed = load_any_inputs(workload, Signature(model));
  std::vector<audit::Refusals> all;
  for (const std::string& engine : engines.empty() ? engines_for(workload.options) : engines) {
    all.push_back(in_context([&] { return workload.model.string(); },
                             [&] { return audit::find_refusals(model, feed, engine, workload.options); }));
  }
  fmt::print("{}", format == "json" ? audit::to_json(all) : audit::to_text(all));
}

void ops_command(const CLI::App& command, const Workload& workload, const OpsOptions& options,
                 std::span<char*> arguments) {
  using Names = std::vector<std::string>;
  const auto print = [&](const audit::Listing& listing) { fmt::print("{}", kFormats.at(options.format)(listing)); };
  if (options.aten) {
    const audit::Listing listing = aten_listing();
    print(listing);
    const Names gaps = audit::findings({listing.targets}, listing);
    for (const std::string& gap : gaps) remark(gap);
    if (gaps.empty()) remark("Every type that an op is compiled for has its gradient compiled too.");
    return;
  }
  const Names engines = command.count("--engines") > 0 ? workload.options.engines : Names();
  if (engines.empty()) continue_in_python(arguments);
  if (workload.model.empty()) {
    const Names devices = command.count("--device") > 0 ? Names{workload.options.device} : Names();
    print(audit::list_ops(engines, devices, workload.options, remark));
  } else {
    print_refusals(workload, engines, options.format);
  }
}

}  // namespace

void define_ops_command(CLI::App& command, const Workload& workload, std::span<char*> arguments, int& status) {
  const auto options = std::make_shared<OpsOptions>();
  command.require_subcommand(0, 1);
  command.get_option("model")->required(false)->description("Without one, lists every op with its types");
  command.get_option("--engines")->description("Default: all that are installed");
  command.add_option("--format", options->format, "table, json, markdown or paddle")
      ->capture_default_str()
      ->check(CLI::IsMember(kFormats));
  command.add_flag_callback("--json", [options] { options->format = "json"; }, "The same as --format json");
  command.add_flag("--aten", options->aten, "List PyTorch's ops and their gradients instead")
      ->excludes("model", "--engines", "--device");
  command.callback([&command, &workload, options, arguments] {
    if (command.get_subcommands().empty()) ops_command(command, workload, *options, arguments);
  });

  CLI::App& diff = *command.add_subcommand("diff", "Find lost support, and types that only an op or its gradient has");
  diff.add_option("old", options->old_listing, "A listing, as JSON or in Paddle's format")
      ->required()
      ->check(CLI::ExistingFile);
  diff.add_option("new", options->new_listing, "Another")->required()->check(CLI::ExistingFile);
  diff.callback([options, &status] { status = diff_command(*options); });

  CLI::App& api = *command.add_subcommand("api", "Count a Python package's functions by markers, or fingerprint them");
  api.set_help_flag();  // The script has its own.
  api.prefix_command()->preparse_callback([arguments](size_t /*remaining*/) { api_command(arguments); });
}

}  // namespace fusewright::cli
