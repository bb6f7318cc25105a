#pragma once

#include <optional>
#include <string>
#include <vector>

namespace fusewright {

/// One web page that needs no other file: a plot of errors on a logarithmic axis, over a table to sort and filter.
struct ErrorPage {
  struct Column {
    std::string caption;
    bool is_number = true;
  };
  struct Row {
    std::string name;
    std::vector<std::string> cells;
    /// For each series. A row is plotted only if it has the first.
    std::vector<std::optional<double>> errors;
    bool is_bad = false;
    /// Shown when the row is chosen. The filter searches it and the name.
    std::string details;
  };

  std::string title;
  std::string verdict;
  bool passed = true;
  /// The captions of one or two. With two, the first is drawn as a line.
  std::vector<std::string> series;
  std::optional<double> bound;
  std::vector<Column> columns;
  std::vector<Row> rows;
  std::optional<size_t> chosen_row;

  std::string html() const;
};

}  // namespace fusewright
