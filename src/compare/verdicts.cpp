#include "compare/verdicts.h"

#include <algorithm>

#include "compare/output.h"
#include "formats/error_page.h"

namespace fusewright::compare {
namespace {

bool is_missing(const Row& row) { return !row.error && !row.is_expected; }

std::string totals(const Table& table) {
  return fmt::format("{} compared, {} missing or not comparable",
                     std::ranges::count_if(table.rows, [](const Row& row) { return row.error.has_value(); }),
                     std::ranges::count_if(table.rows, is_missing));
}

}  // namespace

std::string advice(const Table& table) {
  constexpr double kGoodCosine = 0.99;
  constexpr std::string_view kOverall = "Global Consistency";
  const std::vector<Row>& rows = table.rows;
  const auto text = [&](std::string_view finding, auto row, std::string_view what_to_do) {
    return fmt::format("Detection Type: {}\nOperator Index: {}\nExpert Advice: {}\n", finding,
                       row == rows.end() ? "NA" : std::to_string(row->index), what_to_do);
  };
  const bool has_column = std::ranges::count(table.metrics, "CosineSimilarity") > 0;
  // A tensor that is all zero on one side alone has no cosine, and is as bad as can be.
  const auto has_cosine = [&](const Row& row) { return table.cosine(row) || (has_column && row.error >= 1); };
  const auto is_bad = [&](const Row& row) { return has_cosine(row) && !(table.cosine(row) >= kGoodCosine); };
  if (const auto row = std::ranges::find(rows, "YES", &Row::overflow); row != rows.end()) {
    return text("FP16 Overflow", row, "This op overflows float16. Fix that, and compare again.");
  }
  const auto input = std::ranges::find_if(rows, [&](const Row& row) { return is_bad(row) && row.op_type == "Data"; });
  if (input != rows.end())
    return text("Input Inconsistent", input, "The inputs differ. Check the data and its preprocessing.");
  const auto last = std::ranges::find_if(rows.rbegin(), rows.rend(), has_cosine);
  if (last == rows.rend()) return text("NA", rows.end(), "NA");
  const auto first_bad = std::ranges::find_if(rows, is_bad);
  if (first_bad == rows.end())
    return text(kOverall, first_bad, "Every tensor agrees. If results differ, look at the post-processing.");
  return text(kOverall, first_bad,
              is_bad(*last) ? "The final accuracy fails, starting at this op. Suspect its quantisation."
                            : "Some tensors differ, but the final accuracy holds, so they may be ignored.");
}

std::string summary(const Table& table) {
  constexpr size_t kShown = 5;
  std::vector<const Row*> compared;
  for (const Row& row : table.rows) {
    if (row.error) compared.push_back(&row);
  }
  std::ranges::sort(compared, {}, [](const Row* row) { return std::pair(-*row->error, row); });
  std::string text = totals(table) + "\n";
  if (!compared.empty()) text += fmt::format("{:>6}  {:>11}  {}\n", "index", "relative L2", "worst tensors");
  compared.resize(std::min(compared.size(), kShown));
  for (const Row* row : compared)
    text += fmt::format("{:>6}  {:>11.2e}  {}\n", row->index, *row->error, printable(row->label()));
  return text;
}

std::optional<std::string> first_breach(const Table& table, double bound) {
  for (const Row& row : table.rows) {
    if (is_missing(row)) return fmt::format("'{}' was not compared: {}", row.label(), row.reason);
    if (row.error > bound)
      return fmt::format("'{}' is the first with an error above {}: {:.2e}", row.label(), bound, *row.error);
  }
  if (std::ranges::none_of(table.rows, [](const Row& row) { return row.error.has_value(); }))
    return "nothing was compared";
  return std::nullopt;
}

std::string web_page(const Table& table, const CompareOptions& options) {
  ErrorPage page{.title = fmt::format("{} against {}", options.mine.string(), options.golden.string()),
                 .verdict = totals(table),
                 .series = {"relative L2 error"},
                 .bound = options.fail_above,
                 .columns = {{"Index"}, {"Tensor", false}, {"Shape"}, {"Relative L2"}}};
  for (const std::string& metric : table.metrics) page.columns.push_back({metric});
  page.columns.push_back({"Reason", false});
  const double bound = options.fail_above.value_or(std::numeric_limits<double>::max());
  for (const Row& row : table.rows) {
    std::vector cells{std::to_string(row.index), row.label(), row.shape,
                      row.error ? fmt::format("{:.2e}", *row.error) : "-"};
    cells.insert(cells.end(), row.cells.begin(), row.cells.end());
    cells.resize(page.columns.size());
    cells.back() = row.reason;
    const bool is_bad = is_missing(row) || row.error > bound;
    page.rows.push_back({row.label(), std::move(cells), {row.error}, is_bad});
  }
  page.passed = !first_breach(table, bound);
  return page.html();
}

}  // namespace fusewright::compare
