#include "cli/compare.h"

#include <sys/stat.h>

#include <algorithm>

#include "base/text.h"
#include "cli/flags.h"
#include "cli/python_host.h"
#include "compare/commands.h"
#include "compare/output.h"

namespace fusewright::cli {
namespace {

using namespace compare;
using Setter = std::function<void(const std::string&)>;
using Arguments = std::span<char*>;

constexpr bool kRequired = true;

Setter text(auto& target) {
  return [&target](const std::string& value) { target = value; };
}

Setter constant(bool& target, bool value) {
  return [&target, value](const std::string&) { target = value; };
}

/// `status` is for a number outside the bounds.
Setter number(auto& target, int64_t least, int64_t most, Status status) {
  return [=, &target](const std::string& value) {
    const std::optional<int64_t> given = to_number(value);
    if (!given) refuse(Status::Usage, "'{}' is not an integer", value);
    if (given < least || given > most) refuse(status, "{} is not between {} and {}", *given, least, most);
    target = *given;
  };
}

Setter slot(std::optional<Slot>& target, Role role) {
  return [=, &target](const std::string& value) {
    if (target && target->role != role) refuse(Status::Usage, "-i and -o exclude each other");
    if (!is_digits(value) || !to_number(value)) refuse(Status::BadArgument, "'{}' is not the index of a tensor", value);
    target = {role, *to_number(value)};
  };
}

Flag version_flag(int& version) {
  return {"v", "version", "1|2", "Of the dumps. Default: 2", number(version, 1, 2, Status::Usage)};
}

Status run_compare(Arguments arguments) {
  CompareOptions options;
  DetailOptions detail;
  std::optional<Slot> tensor;
  bool needs_op = false;
  const auto for_op = [&](const Setter& set) -> Setter {
    return [&needs_op, set](const std::string& value) {
      needs_op = true;
      set(value);
    };
  };
  const auto set_bound = [&](const std::string& value) {
    options.fail_above = to_number<double>(value);
    if (!(options.fail_above >= 0)) refuse(Status::Usage, "--fail-above needs a number such as 1e-3, not '{}'", value);
  };
  const std::vector<Flag> flags{
      {"m", "my_dump_path", "PATH", "The side to judge", text(options.mine), kRequired},
      {"g", "golden_dump_path", "PATH", "The side to judge by", text(options.golden), kRequired},
      {"out", "output", "DIR", "Default: the current folder", text(options.output)},
      {nullptr, "fail-above", "ERROR", "Exit 1 for a larger relative L2 error, or a missing tensor", set_bound},
      {nullptr, "html", "FILE", "Also write one web page, with a plot of the error", text(options.page)},
      {"f", "fusion_rule_file", "PATH", "My graph's JSON, or a folder of them", text(options.fusion_rules)},
      {"q", "quant_fusion_rule_file", "FILE", "Ties the quantised model to the plain one",
       text(options.quantisation_rules)},
      {"cf", "close_fusion_rule_file", "FILE", "The graph of a golden run without fusion", text(options.unfused_rules)},
      {"alg", "algorithm", "METRIC...", "Numbers or names. Default: all", text(options.algorithms)},
      {"a", "algorithm_options", "TEXT", "For your metrics: NAME:key=value,...;NAME2:...",
       text(options.algorithm_options)},
      {"c", "custom_script_path", "DIR", "Your metrics and converters, in Python", text(options.scripts)},
      {"map", "mapping", nullptr, "Write only which files pair", constant(options.mapping_only, true)},
      {"r", "range", "START,END,STEP", "Only the ops with these ids", text(options.range)},
      {"s", "select", "ID,ID", "Only the ops with these ids", text(options.selection)},
      {"max", "max_cmp_size", "N", "Use only the first N elements",
       number(options.element_limit, 0, INT64_MAX, Status::BadArgument)},
      {"overflow_detection", "overflow_detection", nullptr, "Add the column OverFlow",
       constant(options.detect_overflow, true)},
      {"advisor", "advisor", nullptr, "Say where to look first", constant(options.advise, true)},
      {"op", "op_name", "NAME", "Compare one tensor of this op, element by element", text(detail.op)},
      {"o", "output_tensor", "N", "With -op. Default: output 0", for_op(slot(tensor, Role::Output))},
      {"i", "input_tensor", "N", "With -op", for_op(slot(tensor, Role::Input))},
      {"n", "topn", "N", "With -op: list the N worst. Default: 20",
       for_op(number(detail.worst_count, 1, 10'000, Status::OutOfRange))},
      {"ml", "max_line", "N", "With -op: elements in each file",
       for_op(number(detail.lines_per_file, 10'000, 1'000'000, Status::BadArgument))},
      {nullptr, "ignore_single_op_result", nullptr, "With -op: omit those files",
       for_op(constant(detail.every_element, false))},
      {"p", "post_process", "0|1", "For .h5: save the poor rows and their tensors",
       number(options.save_failures, 0, 1, Status::Usage)},
      version_flag(options.version),
      {"ffts", "ffts", nullptr, "Do not merge sliced dumps", constant(options.merge_slices, false)}};
  if (!parse_flags(arguments.subspan(1), kCompare.description, flags)) return Status::Success;
  if (needs_op && detail.op.empty())
    refuse(Status::BadArgument, "-o, -i, -n, -ml and --ignore_single_op_result need -op");
  detail.slot = tensor.value_or(Slot());
  if (!detail.op.empty()) options.detail = detail;
  if (!options.scripts.empty() || options.mine.extension() == ".h5") continue_in_python(arguments);
  return compare_command(options);
}

Status run_file_compare(Arguments arguments) {
  fs::path mine, golden, output;
  const std::vector<Flag> flags{{"m", "my_dump_path", "FILE", "The array to judge", text(mine), kRequired},
                                {"g", "golden_dump_path", "FILE", "The array to judge by", text(golden), kRequired},
                                {"out", "output", "DIR", "Where to write the result", text(output), kRequired}};
  if (!parse_flags(arguments.subspan(1), kFileCompare.description, flags)) return Status::Success;
  return file_compare_command(mine, golden, output);
}

Status run_convert(Arguments arguments) {
  ConvertOptions options;
  const auto set_type = [&](const std::string& value) {
    if (std::ranges::count(split("npy bin msnpy pt", " "), value) == 0)
      refuse(Status::Usage, "the type '{}' is unknown", value);
    options.file_type = value;
  };
  const auto set_shape = [&](const std::string& value) {
    options.shape.clear();
    for (const std::string_view size : split(value, ",")) options.shape.push_back(to_number(size).value_or(0));
    if (options.shape.size() < 2 || std::ranges::min(options.shape) < 1) {
      refuse(Status::BadShape, "--shape needs two or more positive sizes, such as 1,3,224,224");
    }
  };
  const std::vector<Flag> flags{
      {"d", "dump_file", "PATH", "A dump, dumps joined by commas, or a folder", text(options.dumps), kRequired},
      {"out", "output", "DIR", "Default: the current folder", text(options.output)},
      {"t", "type", "npy|bin|msnpy|pt", "Default: npy", set_type},
      {"f", "format", "LAYOUT", "Convert to this layout, such as NCHW", text(options.layout)},
      {"o", "output_tensor", "N", "With -f: only this output", slot(options.slot, Role::Output)},
      {"i", "input_tensor", "N", "With -f: only this input", slot(options.slot, Role::Input)},
      {"s", "shape", "N,C,H,W", "With -f: the shape of the result", set_shape},
      {"c", "custom_script_path", "DIR", "With -f: your converters, in Python", text(options.scripts)},
      version_flag(options.version)};
  if (!parse_flags(arguments.subspan(1), kConvert.description, flags)) return Status::Success;
  if (!options.scripts.empty() || options.file_type == "pt") continue_in_python(arguments);
  return convert_command(options);
}

Status run_overflow(Arguments arguments) {
  fs::path dumps, output;
  int64_t count = 1;
  const std::vector<Flag> flags{
      {"d", "dump_path", "DIR", "Searched with the folders below it", text(dumps), kRequired},
      {"out", "output", "DIR", "Where to write the summary and the tensors", text(output), kRequired},
      {"n", "top_n", "1..5", "Explain so many of the earliest. Default: 1", number(count, 1, 5, Status::Usage)}};
  if (!parse_flags(arguments.subspan(1), kOverflow.description, flags)) return Status::Success;
  return overflow_command(dumps, output, count);
}

/// For the name msaccucmp without a command.
Status list_commands(std::string_view argument) {
  const bool asked = argument == "-h" || argument == "--help";
  std::FILE* const stream = asked ? stdout : stderr;
  fmt::print(stream, "Usage: msaccucmp COMMAND [OPTIONS]\n\n");
  for (const DumpCommand& command : kDumpCommands)
    fmt::print(stream, "  {:<14}{}\n", command.name, command.description);
  if (asked) return Status::Success;
  return argument.empty() ? Status::BadArgument : Status::Usage;
}

}  // namespace

std::optional<int> run_dump_command(Arguments arguments) {
  constexpr std::array kRunners{run_compare, run_file_compare, run_convert, run_overflow};  // As `kDumpCommands`.
  const std::string_view name = arguments.size() > 1 ? arguments[1] : "";
  const auto command = std::ranges::find(kDumpCommands, name, &DumpCommand::name);
  if (command == kDumpCommands.end()) {
    if (fs::path(arguments[0]).stem() != "msaccucmp") return std::nullopt;
    return static_cast<int>(list_commands(name));
  }
  umask(S_IRWXG | S_IRWXO);  // Dumps hold a model's data, so what is made of them stays the user's own.
  const auto failure = [&](const std::exception& error, Status status) {
    remark(fmt::format("{}: {}", name, error.what()));
    return static_cast<int>(status);
  };
  try {
    return static_cast<int>(kRunners[command - kDumpCommands.begin()](arguments));
  } catch (const Error& error) {
    return failure(error, status_of(error));
  } catch (const fs::filesystem_error& error) {
    return failure(error, Status::BadPath);
  }
}

}  // namespace fusewright::cli
