#include "compare/batch.h"

#include <algorithm>
#include <map>

#include "base/text.h"
#include "compare/dump_folder.h"
#include "compare/output.h"
#include "compare/rules.h"

namespace fusewright::compare {
namespace {

std::set<fs::path> folders_in(const fs::path& folder) {
  std::set<fs::path> folders(fs::directory_iterator(folder), {});
  std::erase_if(folders, [](const fs::path& path) { return !fs::is_directory(path); });
  return folders;
}

std::string second_number(std::string name) {
  const std::string whole = name;
  std::ranges::replace_if(name, [](char letter) { return letter < '0' || letter > '9'; }, ' ');
  std::vector<std::string_view> numbers = split(name, " ");
  std::erase(numbers, "");
  if (numbers.size() != 2) {
    refuse(Status::BadPath, "no graph and model have the same name, and '{}' does not hold two numbers to match by",
           whole);
  }
  return std::string(numbers[1]);
}

/// Those of the models that a rule file is for.
std::vector<fs::path> models_for(const std::vector<std::string>& graphs, std::vector<fs::path> models) {
  const auto has_name = [&](const fs::path& model) {
    return std::ranges::count(graphs, model.filename().string()) > 0;
  };
  const bool by_name = std::ranges::any_of(models, has_name);
  std::erase_if(models, [&](const fs::path& model) {
    return by_name ? !has_name(model) : std::ranges::count(graphs, second_number(model.filename()), second_number) == 0;
  });
  return models;
}

std::optional<fs::path> last_step(const fs::path& model) {
  std::map<int64_t, fs::path> steps;
  for (const fs::path& id : folders_in(model)) {
    for (const fs::path& step : folders_in(id)) {
      if (const auto number = to_number(step.filename().string())) steps[*number] = step;
    }
  }
  return steps.empty() ? std::nullopt : std::optional(steps.rbegin()->second);
}

}  // namespace

std::vector<BatchRun> find_batch_runs(const fs::path& mine, const fs::path& rules) {
  if (!fs::is_directory(mine) || !is_digits(fs::canonical(mine).filename().string())) {
    refuse(Status::BadPath, "with a folder of rule files, my side must be the folder named by the time of the dump");
  }
  std::vector<fs::path> models;
  for (const fs::path& device : folders_in(mine)) std::ranges::copy(folders_in(device), std::back_inserter(models));
  std::vector<BatchRun> runs;
  for (const DumpFile& file : list_files(rules)) {
    if (file.path.extension() != ".json") continue;
    for (const fs::path& model : models_for(read_rule_file(file.path).graph_names, models)) {
      const std::optional<fs::path> step = last_step(model);
      if (!step) refuse(Status::BadPath, "'{}' holds no folder id/step", model.string());
      runs.push_back({*step, file.path,
                      fmt::format("{}_{}_{}_", model.parent_path().filename().string(), model.filename().string(),
                                  step->filename().string())});
    }
  }
  if (runs.empty())
    refuse(Status::BadPath, "no rule file in '{}' is for a model in '{}'", rules.string(), mine.string());
  return runs;
}

}  // namespace fusewright::compare
