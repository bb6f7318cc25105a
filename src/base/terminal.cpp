#include "base/terminal.h"

#include <unistd.h>

#include <algorithm>
#include <cstdio>

namespace fusewright {
namespace {

bool is_control(unsigned char letter) { return letter < ' ' || letter == 0x7f; }

void replace_status(const std::string& text) {
  if (isatty(STDERR_FILENO) != 0) std::fputs(("\r\x1b[K" + text).c_str(), stderr);
}

}  // namespace

std::string printable(std::string text) {
  std::ranges::replace_if(text, is_control, '?');
  return text;
}

std::string printable_lines(std::string text) {
  std::ranges::replace_if(
      text, [](char letter) { return is_control(letter) && letter != '\n' && letter != '\t'; }, '?');
  return text;
}

void remark(const std::string& text) {
  replace_status("");
  std::fputs((printable(text) + "\n").c_str(), stderr);
}

StatusLine::~StatusLine() {
  if (drawn_ != decltype(drawn_)()) replace_status("");
}

void StatusLine::update(const std::function<std::string()>& text) {
  if (std::chrono::steady_clock::now() - drawn_ >= std::chrono::milliseconds(100)) show(text());
}

void StatusLine::show(const std::string& text) {
  drawn_ = std::chrono::steady_clock::now();
  replace_status(printable(text));
}

}  // namespace fusewright
