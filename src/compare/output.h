#pragma once

#include <ios>
#include <span>

#include "base/terminal.h"
#include "compare/commands.h"

/// What the commands write and print. Names come from the files that they read, and so are not trusted.
namespace fusewright::compare {

class OutputFolder {
 public:
  /// Creates it if it is missing.
  explicit OutputFolder(fs::path path);

  const fs::path& path() const { return path_; }
  /// The place for a file, always directly inside. A name that is too long is replaced, and noted in mapping.csv.
  fs::path file(std::string name) const;
  fs::path write(const std::string& name, std::string_view content) const;
  fs::path write_npy(const std::string& name, const Tensor& tensor) const;

 private:
  fs::path path_;
};

void write_file(const fs::path& path, std::string_view content, std::ios::openmode mode = std::ios::trunc);

/// Makes any name one part of a path.
std::string as_file_name(std::string name);
/// The local time, as YYYYMMDDhhmmss.
std::string time_stamp();
/// A line of a CSV file. A cell that a spreadsheet would take for a formula gets an apostrophe in front.
std::string csv_line(std::span<const std::string> cells);
/// As `%.6f`, but with no sign on a NaN or a zero.
std::string six_decimals(double value);
std::string shape_text(const Shape& shape);

/// A bar on stderr, if that is a terminal.
class Progress {
 public:
  explicit Progress(size_t steps) : steps_(steps) {}

  /// Call as each step begins.
  void advance();

 private:
  size_t steps_;
  size_t done_ = 0;
  StatusLine line_;
};

}  // namespace fusewright::compare
