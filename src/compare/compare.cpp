#include "compare/batch.h"
#include "compare/detail.h"
#include "compare/verdicts.h"
#include "formats/npy.h"
#include "formats/text_matrix.h"

namespace fusewright::compare {
namespace {

using Kind = DumpFile::Kind;

void require_paths(std::initializer_list<fs::path> paths) {
  for (const fs::path& path : paths) {
    if (!path.empty() && !fs::exists(path)) refuse(Status::BadPath, "'{}' does not exist", path.string());
  }
}

void require(bool holds, std::string_view rule, Status status = Status::BadArgument) {
  if (!holds) refuse(status, "{}", rule);
}

void check_flags(const CompareOptions& options) {
  const bool fusion = !options.fusion_rules.empty();
  require(!options.mapping_only || fusion || !options.quantisation_rules.empty(), "-map needs -f or -q");
  require(!options.mapping_only || !options.detail, "-map excludes -op");
  require(!options.picks_ops() || fusion, "-r and -s need -f");
  require(!(options.range && options.selection), "-r and -s exclude each other");
  require(!options.picks_ops() || !options.detail, "-r and -s exclude -op");
  require((!options.fail_above && options.page.empty()) || !(options.mapping_only || options.detail),
          "--fail-above and --html exclude -map and -op");
}

/// Throws `Failure` unless the two kinds of folder go together, and with the rule files that were given.
void check_sides(const Sides& sides) {
  const auto& [options, mine, golden] = sides;
  const bool fusion = !options.fusion_rules.empty();
  const bool quantisation = !options.quantisation_rules.empty();
  const bool unfused = !options.unfused_rules.empty();
  mine.require_usable();
  golden.require_usable();
  if (!mine.holds_dumps()) {
    require(
        mine.is_quantised() && !golden.holds_dumps() && !golden.is_quantised() && quantisation && !fusion && !unfused,
        "a framework's tensors can be my side only if they are quantised, against plain ones, with -q alone",
        Status::NotComparable);
  } else if (golden.holds_dumps()) {
    require(!quantisation && fusion == unfused, "two folders of dumps take no rule file, or else both -f and -cf");
    require(mine.is_quantised() == golden.is_quantised(), "only one of the two dumps is quantised",
            Status::NotComparable);
  } else {
    require(mine.is_quantised() || !golden.is_quantised(), "only the golden side is quantised", Status::NotComparable);
    require(fusion && !unfused, "dumps against a framework's tensors need -f, and take no -cf");
    require(quantisation == (mine.is_quantised() && !golden.is_quantised()),
            "-q is needed when my side alone is quantised, and is not allowed otherwise");
  }
}

/// Writes the page, and gives the exit code.
Status conclude(const Table& table, const CompareOptions& options) {
  if (!options.page.empty()) write_file(options.page, web_page(table, options));
  if (!options.fail_above) return table.status;
  const std::optional<std::string> breach = first_breach(table, *options.fail_above);
  if (breach) remark("failed: " + *breach);
  return breach ? Status::Failed : Status::Success;
}

Status publish(const Table& table, const CompareOptions& options, const std::string& prefix = "") {
  const OutputFolder folder(options.output);
  const std::string name = fmt::format("{}{}_{}", prefix, options.mapping_only ? "mapping" : "result", time_stamp());
  remark(fmt::format("wrote '{}'", folder.write(name + ".csv", table.csv()).string()));
  if (options.mapping_only) return table.status;
  fmt::print("{}", summary(table));
  if (options.advise) {
    const std::string text = advice(table);
    folder.write("advisor_summary.txt", text);
    fmt::print("{}", text);
  }
  if (options.save_failures.value_or(false)) save_pytorch_failures(options, table, folder.file(name + "_filtered"));
  return conclude(table, options);
}

Table compare_files(const CompareOptions& options, Scorer& scorer) {
  const auto read = [](const fs::path& path) {
    return path.extension() == ".txt" ? read_text_matrix(path) : map_npy(path);
  };
  const Tensor mine = read(options.mine);
  const Tensor golden = read(options.golden);
  if (mine.shape() != golden.shape()) {
    refuse(Status::BadShape, "the shapes differ: {} against {}", shape_text(mine.shape()), shape_text(golden.shape()));
  }
  Row row{.tensor = options.mine.filename(),
          .shape = shape_text(mine.shape()),
          .mine = {.path = options.mine},
          .golden = {.path = options.golden}};
  scorer.score(row, mine, golden);
  row.cells.resize(scorer.names().size(), kAbsent);
  if (!row.reason.empty()) remark(row.reason);
  return {.metrics = scorer.names(), .rows = {row}};
}

void log_metrics(const Table& table) {
  std::string names;
  std::string values;
  for (size_t i = 0; i < table.metrics.size(); ++i) {
    const std::string& value = table.rows.front().cells[i];
    const size_t width = std::max(table.metrics[i].size(), value.size()) + 2;
    names += fmt::format("{:<{}}", table.metrics[i], width);
    values += fmt::format("{:<{}}", value, width);
  }
  remark(names);
  remark(values);
}

Status compare_folders(const CompareOptions& options, Scorer& scorer, const std::string& prefix = "") {
  const DumpFolder mine(options.mine, options);
  const DumpFolder golden(options.golden, options);
  const bool are_arrays =
      mine.holds_only(Kind::Npy) && golden.holds_only(Kind::Npy) && mine.is_quantised() == golden.is_quantised();
  if (are_arrays && !options.has_rules() && !options.detail) return publish(compare_arrays(options, scorer), options);
  const Sides sides{options, mine, golden};
  check_sides(sides);
  if (!options.detail)
    return publish((options.has_rules() ? compare_by_rules : compare_by_name)(sides, scorer), options, prefix);
  const DetailPair pair = options.has_rules() ? pair_by_rules(sides) : pair_by_name(sides);
  write_detail(pair, *options.detail, OutputFolder(options.output));
  return Status::Success;
}

Status compare_batch(const CompareOptions& options, Scorer& scorer) {
  require(!options.detail, "a folder of rule files excludes -op");
  Status status = Status::Success;
  for (const BatchRun& run : find_batch_runs(options.mine, options.fusion_rules)) {
    CompareOptions one = options;
    one.mine = run.dumps;
    one.fusion_rules = run.rules;
    if (!one.page.empty()) one.page.replace_filename(run.prefix + one.page.filename().string());
    Status last = Status::Success;
    try {
      last = compare_folders(one, scorer, run.prefix);
    } catch (const Error& error) {
      remark(error.what());
      last = status_of(error);
    }
    if (!options.fail_above || status == Status::Success) status = last;
  }
  return status;
}

}  // namespace

Status compare_command(CompareOptions options) {
  check_flags(options);
  require_paths({options.mine, options.golden, options.fusion_rules, options.quantisation_rules, options.unfused_rules,
                 options.scripts});
  options.advise &= !options.picks_ops() && !options.detail;
  Scorer scorer(options);
  const bool are_files = !fs::is_directory(options.mine) && !fs::is_directory(options.golden);
  const bool are_folders = fs::is_directory(options.mine) && fs::is_directory(options.golden);
  if (are_files && options.mine.extension() == ".h5" && options.golden.extension() == ".h5") {
    require(!options.has_rules() && options.scripts.empty() && !options.detail && options.version == 2,
            ".h5 files exclude -f, -q, -cf, -c, -op and -v 1");
    return publish(compare_pytorch(options, scorer), options);
  }
  require(!options.save_failures, "-p is only for .h5 files");
  if (!are_folders && (is_archive(options.mine) || is_archive(options.golden))) {
    require(!options.has_rules() && !options.detail, ".npz and safetensors files exclude rule files and -op");
    return publish(compare_arrays(options, scorer), options);
  }
  if (are_files && !options.mapping_only) {
    const Table table = compare_files(options, scorer);
    log_metrics(table);
    return conclude(table, options);
  }
  require(are_folders, "the two sides must both be folders, or both files", Status::BadPath);
  return fs::is_directory(options.fusion_rules) ? compare_batch(options, scorer) : compare_folders(options, scorer);
}

Status file_compare_command(const fs::path& mine, const fs::path& golden, const fs::path& output) {
  require_paths({mine, golden});
  require(mine.extension() == ".npy" && golden.extension() == ".npy", "both files must be .npy", Status::BadFileType);
  const CompareOptions options{.mine = mine, .golden = golden, .algorithms = "0,1,2,3,6,7,8,9"};
  Scorer scorer(options);
  const Table table = compare_files(options, scorer);
  std::string text;
  for (size_t i = 0; i < table.metrics.size(); ++i)
    text += fmt::format("{}: {}\n", table.metrics[i], table.rows.front().cells[i]);
  OutputFolder(output).write(fmt::format("file_result_{}.txt", time_stamp()), text);
  fmt::print("{}", text);
  return Status::Success;
}

}  // namespace fusewright::compare
