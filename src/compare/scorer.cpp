#include "compare/scorer.h"

#include <strings.h>

#include <algorithm>
#include <cmath>

#include "base/text.h"
#include "compare/output.h"
#include "compare/python_services.h"
#include "compare/stored_tensor.h"

namespace fusewright::compare {
namespace {

std::string cosine_cell(const Metrics& metrics) {
  if (metrics.both_negligible && metrics.count > 1) return "1.0";
  return metrics.cosine ? six_decimals(*metrics.cosine) : kAbsent;
}

std::string spread_cell(const Metrics& metrics) {
  const auto text = [](double value) {
    return std::isnan(value) ? "nan" : fmt::format("{:.3f}", std::abs(value) < 0.001 ? 0 : value);
  };
  return fmt::format("({};{}),({};{})", text(metrics.mine.mean), text(metrics.mine.deviation),
                     text(metrics.golden.mean), text(metrics.golden.deviation));
}

template <double Metrics::* kMember>
std::string number_cell(const Metrics& metrics) {
  return six_decimals(metrics.*kMember);
}

struct BuiltIn {
  std::string_view name;
  std::string (*cell)(const Metrics&);
  bool suits_bools = false;
};

constexpr std::string_view kCosine = "CosineSimilarity";
constexpr std::string_view kDivergence = "KullbackLeiblerDivergence";

/// In the order of their numbers.
constexpr std::array<BuiltIn, 10> kBuiltIns{{
    {kCosine, cosine_cell, true},
    {"MaxAbsoluteError", number_cell<&Metrics::max_absolute_error>},
    {"AccumulatedRelativeError", number_cell<&Metrics::accumulated_relative_error>},
    {"RelativeEuclideanDistance", number_cell<&Metrics::relative_distance>, true},
    {kDivergence, [](const Metrics& metrics) { return six_decimals(*metrics.divergence); }},
    {"StandardDeviation", spread_cell},
    {"MeanAbsoluteError", number_cell<&Metrics::mean_absolute_error>},
    {"RootMeanSquareError", number_cell<&Metrics::root_mean_square_error>},
    {"MaxRelativeError", number_cell<&Metrics::max_relative_error>},
    {"MeanRelativeError", number_cell<&Metrics::mean_relative_error>},
}};

std::string cosine_remark(const Metrics& metrics) {
  if (!metrics.cosine) return "There is no cosine, since one side is all zero.";
  return metrics.count == 1 ? "The cosine of a scalar is only its sign." : "";
}

/// A dense copy in `room`, or the view itself if that is dense or large.
View gather(const View& view, std::vector<std::byte>& room, Team& team) {
  constexpr size_t kMostBytes = 32 << 20;
  constexpr int64_t kPart = 1 << 16;
  const size_t size = size_of(view.type());
  if (view.is_dense() || view.elements() * size > kMostBytes) return view;
  room.resize(std::max(room.size(), view.elements() * size));
  team.parallel_for(ceil_div(view.elements(), kPart), [&](int64_t part, int) {
    view.read({part * kPart, std::min(view.elements(), (part + 1) * kPart)}, room.data() + part * kPart * size);
  });
  return Tensor(view.type(), view.shape(), room.data());
}

std::map<std::string, fs::path> find_scripts(const fs::path& folder) {
  constexpr std::string_view kPrefix = "alg_";
  std::map<std::string, fs::path> scripts;
  if (folder.empty() || !fs::is_directory(folder / "algorithm")) return scripts;
  for (const fs::path& path : fs::directory_iterator(folder / "algorithm")) {
    const std::string stem = path.stem();
    if (stem.starts_with(kPrefix) && path.extension() == ".py") scripts.emplace(stem.substr(kPrefix.size()), path);
  }
  return scripts;
}

std::map<std::string, std::map<std::string, std::string>> parse_arguments(std::string_view text) {
  std::map<std::string, std::map<std::string, std::string>> arguments;
  for (const std::string_view metric : split(text, ";")) {
    if (metric.empty()) continue;
    const size_t colon = metric.find(':');
    for (const std::string_view option : split(metric.substr(colon + 1), ",")) {
      const std::vector<std::string_view> parts = split(option, "=");
      if (colon == std::string_view::npos || colon == 0 || parts.size() != 2 || parts[0].empty() || parts[1].empty()) {
        refuse(Status::BadArgument,
               "--algorithm_options must be like NAME:key=value,key=value;NAME2:key=value, not '{}'", metric);
      }
      arguments[std::string(metric.substr(0, colon))][std::string(parts[0])] = parts[1];
    }
  }
  return arguments;
}

}  // namespace

Scorer::Scorer(const CompareOptions& options)
    : scripts_(find_scripts(options.scripts)),
      arguments_(parse_arguments(options.algorithm_options)),
      bools_are_numbers_(!options.has_rules()) {
  const auto choose = [&](std::string_view name) {
    if (std::ranges::count(names_, name) == 0) names_.emplace_back(name);
  };
  if (strcasecmp(options.algorithms.c_str(), "all") == 0) {
    for (const BuiltIn& metric : kBuiltIns) choose(metric.name);
    for (const auto& [name, script] : scripts_) choose(name);
  } else {
    for (const std::string_view word : split(options.algorithms, ", ")) {
      if (const auto number = to_number<size_t>(word); number && number < kBuiltIns.size()) {
        choose(kBuiltIns[*number].name);
      } else if (scripts_.contains(std::string(word)) || std::ranges::count(kBuiltIns, word, &BuiltIn::name) > 0) {
        choose(word);
      } else if (!word.empty()) {
        remark(fmt::format("skipping the unknown metric '{}'", word));
      }
    }
  }
  if (names_.empty()) refuse(Status::BadMetric, "--algorithm names no metric; give numbers from 0 to 9, or names");
  if (!scripts_.empty()) python_services();
  measuring_ = {.limit = options.element_limit, .divergence = std::ranges::count(names_, kDivergence) > 0};
}

std::pair<std::string, std::string> Scorer::run_script(const std::string& name, const Row& row, const View& mine,
                                                       const View& golden) try {
  const int64_t count = measuring_.limit > 0 ? std::min(measuring_.limit, mine.elements()) : mine.elements();
  const auto flat = [&](const View& view) {
    const Tensor dense = view.dense();
    return numpy_copy({dense.type(), {count}, dense.data()});
  };
  Arguments arguments = arguments_[name];
  arguments["my_output_dump_file"] = row.mine.path;
  arguments["ground_truth_dump_file"] = row.golden.path;
  arguments["shape_type"] = mine.elements() == 1 ? "Scalar" : "Tensor";
  return python_services().run_metric(scripts_.at(name), flat(mine), flat(golden), arguments);
} catch (const Error& error) {
  return {kAbsent, fmt::format("{} failed: {}", name, error.what())};
}

void Scorer::score(Row& row, const View& mine, const View& golden) {
  if (mine.elements() == 0 && golden.elements() == 0) {
    row.reason = "The tensors are empty.";
    row.error = 0;
    return;
  }
  // Two passes need gather a tensor only once, if it is small enough to keep.
  const bool keep = measuring_.divergence && measuring_.limit == 0;
  const Metrics metrics = measure_metrics(keep ? gather(mine, gathered_[0], team_) : mine,
                                          keep ? gather(golden, gathered_[1], team_) : golden, team_, measuring_);
  const bool are_flags = !bools_are_numbers_ && mine.type() == DType::Bool && golden.type() == DType::Bool;
  row.error = metrics.error;
  const auto add_reason = [&](const std::string& text) {
    if (!contains(row.reason, text)) row.reason += (row.reason.empty() ? "" : " ") + text;
  };
  for (const std::string& name : names_) {
    const auto built_in = std::ranges::find(kBuiltIns, name, &BuiltIn::name);
    if (scripts_.contains(name)) {
      const auto [cell, reason] = run_script(name, row, mine, golden);
      row.cells.push_back(cell);
      add_reason(reason);
    } else if (are_flags && !built_in->suits_bools) {
      row.cells.push_back(kAbsent);
      add_reason("Only the cosine and the distance apply to bools.");
    } else {
      row.cells.push_back(built_in->cell(metrics));
      if (name == kCosine) add_reason(cosine_remark(metrics));
    }
  }
}

}  // namespace fusewright::compare
