#include <cmath>
#include <nlohmann/json.hpp>

#include "compare/output.h"
#include "formats/error_page.h"
#include "fusewright/check.h"

namespace fusewright {
namespace {

using Row = CheckReport::Row;
using nlohmann::ordered_json;

/// JSON has no infinity.
ordered_json number(std::optional<double> value) {
  if (!value) return nullptr;
  return std::isfinite(*value) ? ordered_json(*value) : ordered_json("inf");
}

ordered_json to_json(const CheckReport& report) {
  ordered_json rows = ordered_json::array();
  for (const Row& row : report.rows) {
    rows.push_back({{"tensor", row.tensor},
                    {"type", row.type},
                    {"engine", row.engine},
                    {"kernel", row.kernel},
                    {"precision", row.precision},
                    {"nodes", row.nodes},
                    {"layers", row.layers},
                    {"to_pin", row.to_pin},
                    {"error", number(row.error)},
                    {"own_error", number(row.own_error)},
                    {"bound", number(row.bound)},
                    {"special", row.special},
                    {"clipped", number(row.clipped)},
                    {"zeroed", number(row.zeroed)},
                    {"is_output", row.is_output},
                    {"is_wrong", row.is_wrong()}});
  }
  return {{"source", report.source},       {"passed", report.passed},
          {"verdict", report.verdict},     {"tolerance", report.tolerance},
          {"error", number(report.error)}, {"node", report.node},
          {"nodes", report.nodes},         {"row", report.row ? ordered_json(*report.row) : ordered_json()},
          {"rewrite", report.rewrite},     {"first_special", report.first_special},
          {"reduced", report.reduced},     {"rows", std::move(rows)}};
}

std::string cell(std::optional<double> value, std::string_view format, std::string_view absent) {
  return value ? fmt::format(fmt::runtime(format), *value) : std::string(absent);
}

std::string share(std::optional<double> value) { return value ? fmt::format("{:.1f}%", 100 * *value) : "-"; }

/// Its first layer and its last node, and how many others there are.
std::string summary_of_nodes(const Row& row) {
  if (row.nodes.empty()) return fmt::format("'{}'", row.tensor);
  const auto is_layer = [&](const std::string& label) {
    return label.find("'" + row.layers[0] + "'") != std::string::npos;
  };
  const auto layer = row.layers.empty() ? row.nodes.end() : std::ranges::find_if(row.nodes, is_layer);
  const std::string& main = layer == row.nodes.end() ? row.nodes.back() : *layer;
  return row.nodes.size() == 1 ? main : fmt::format("{} +{}", main, row.nodes.size() - 1);
}

std::string remarks(const Row& row) {
  std::string text;
  if (row.is_wrong()) text += "  WRONG";
  if (!row.special.empty()) text += "  " + row.special;
  if (row.is_output) text += fmt::format("  output '{}'", row.tensor);
  return text;
}

std::string runner(const Row& row) { return row.precision.empty() ? row.engine : row.engine + " " + row.precision; }

bool is_quantised(const Row& row) { return row.clipped.has_value(); }

}  // namespace

std::string CheckReport::table() const {
  const bool has_losses = std::ranges::any_of(rows, is_quantised);
  size_t width = 0;
  for (const Row& one : rows) width = std::max(width, runner(one).size());
  const auto line = [&](const auto& index, const auto& total, const auto& own, const auto& clipped, const auto& zeroed,
                        const std::string& engine, const std::string& rest) {
    return printable(fmt::format("{:>5}  {:>7}  {:>7}  {}{}{}", index, total, own,
                                 has_losses ? fmt::format("{:>7}  {:>6}  ", clipped, zeroed) : "",
                                 width > 0 ? fmt::format("{:<{}}  ", engine, width) : "", rest)) +
           "\n";
  };
  std::string text = line("row", "error", "own", "clipped", "zeroed", "on", "nodes");
  for (size_t index = 0; const Row& one : rows) {
    text += line(index++, cell(one.error, "{:.1e}", "-"), cell(one.own_error, "{:.1e}", "-"), share(one.clipped),
                 share(one.zeroed), runner(one), summary_of_nodes(one) + remarks(one));
  }
  if (!first_special.empty()) text += printable("first special value: " + first_special) + "\n";
  if (!reduced.empty()) text += printable("reduced to " + reduced) + "\n";
  return text + printable(verdict) + "\n";
}

std::string CheckReport::json() const {
  return to_json(*this).dump(1, ' ', false, ordered_json::error_handler_t::replace) + "\n";
}

std::string CheckReport::csv() const {
  std::string text =
      compare::csv_line(std::vector<std::string>{"row", "tensor", "type", "engine", "precision", "kernel", "error",
                                                 "own_error", "bound", "special", "clipped", "zeroed", "nodes"});
  for (size_t index = 0; const Row& one : rows) {
    text += compare::csv_line(std::vector{std::to_string(index++), one.tensor, one.type, one.engine, one.precision,
                                          one.kernel, cell(one.error, "{}", ""), cell(one.own_error, "{}", ""),
                                          cell(one.bound, "{}", ""), one.special, cell(one.clipped, "{}", ""),
                                          cell(one.zeroed, "{}", ""), fmt::to_string(fmt::join(one.nodes, "; "))});
  }
  return text;
}

std::string CheckReport::html() const {
  const bool has_losses = std::ranges::any_of(rows, is_quantised);
  ErrorPage page{.title = source,
                 .verdict = verdict,
                 .passed = passed,
                 .series = {"accumulated error", "own error"},
                 .bound = tolerance,
                 .columns = {{"Row"}, {"Error"}, {"Own error"}},
                 .chosen_row = row};
  if (has_losses) page.columns.insert(page.columns.end(), {{"Clipped"}, {"Zeroed"}});
  for (const char* const caption : {"On", "Nodes", "Tensor", "Type"}) page.columns.push_back({caption, false});
  for (const Row& one : rows) {
    const size_t index = page.rows.size();
    std::vector cells{std::to_string(index), cell(one.error, "{:.1e}", "-"), cell(one.own_error, "{:.1e}", "-")};
    if (has_losses) cells.insert(cells.end(), {share(one.clipped), share(one.zeroed)});
    cells.insert(cells.end(), {runner(one), summary_of_nodes(one) + remarks(one), one.tensor, one.type});
    page.rows.push_back(
        {one.tensor,
         std::move(cells),
         {one.error, one.own_error},
         one.is_wrong() || row == index,
         fmt::format("Kernel: {}\nNodes: {}", one.kernel.empty() ? "none stores this tensor" : one.kernel,
                     fmt::join(one.nodes, ", "))});
  }
  return page.html();
}

}  // namespace fusewright
