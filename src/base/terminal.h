#pragma once

#include <chrono>
#include <functional>
#include <string>

/// Output for people. Names come from the files that are read, and so are not trusted.
namespace fusewright {

/// With '?' for each character that could steer a terminal.
std::string printable(std::string text);
/// The same, but line ends and tabs stay.
std::string printable_lines(std::string text);

/// Prints a line to stderr, in place of any status line.
void remark(const std::string& text);

/// A line of stderr that is written over, and cleared at the end. Nothing shows unless stderr is a terminal.
class StatusLine {
 public:
  StatusLine() = default;
  ~StatusLine();
  StatusLine(const StatusLine&) = delete;
  StatusLine& operator=(const StatusLine&) = delete;

  /// Asks for the text at most ten times a second.
  void update(const std::function<std::string()>& text);
  void show(const std::string& text);

 private:
  std::chrono::steady_clock::time_point drawn_;
};

}  // namespace fusewright
