#include "compare/table.h"

#include <algorithm>

#include "base/text.h"
#include "compare/output.h"

namespace fusewright::compare {
namespace {

/// Calls `column(title, cell)` for each column of the row.
void for_columns(const Table& table, const Row& row, const auto& column) {
  column("Index", std::to_string(row.index));
  if (table.has_sequence) column("OpSequence", std::to_string(row.sequence));
  if (table.form != Table::Form::PyTorch) column("OpType", row.op_type);
  column("NPUDump", row.mine.name);
  if (table.form == Table::Form::Dumps) {
    column("DataType", row.mine.type);
    if (table.has_my_address) column("Address", row.mine.address);
    column("GroundTruth", row.golden.name);
    column("DataType", row.golden.type);
    if (table.has_golden_address) column("Address", row.golden.address);
    column("TensorIndex", row.tensor);
  } else {
    if (table.form == Table::Form::Mapping) {
      column("GroundTruth", row.golden.name);
      column("TensorIndex", row.tensor);
    }
    column("NPUDumpPath", row.mine.path);
    column("GroundTruthPath", row.golden.path);
    if (table.form == Table::Form::Mapping) return;
    column("DataType", row.mine.type);
  }
  column("Shape", row.shape);
  if (table.has_overflow) column("OverFlow", row.overflow);
  for (size_t i = 0; i < table.metrics.size(); ++i)
    column(table.metrics[i], row.cells.empty() ? kAbsent : row.cells[i]);
  column("CompareFailReason", row.reason);
}

}  // namespace

const std::string& Row::label() const {
  for (const std::string* name : {&tensor, &mine.name, &golden.name}) {
    if (*name != kAbsent && *name != "*") return *name;
  }
  return golden.path;
}

std::string Table::csv() const {
  std::vector<std::string> cells;
  for_columns(*this, Row(), [&](const std::string& title, const std::string&) { cells.push_back(title); });
  std::string text = csv_line(cells);
  for (const Row& row : rows) {
    cells.clear();
    for_columns(*this, row, [&](const std::string&, const std::string& cell) { cells.push_back(cell); });
    text += csv_line(cells);
  }
  return text;
}

std::optional<double> Table::cosine(const Row& row) const {
  const size_t column = std::ranges::find(metrics, "CosineSimilarity") - metrics.begin();
  if (column >= row.cells.size() || row.cells[column] == kAbsent) return std::nullopt;
  return to_number<double>(row.cells[column]);
}

void Table::blame(Row& row, const Error& error) {
  row.reason = error.what();
  remark(fmt::format("{}: {}", row.label(), row.reason));
  keep_first(status, status_of(error));
}

}  // namespace fusewright::compare
