#include "compare/output.h"

#include <llvm/Support/MD5.h>

#include <algorithm>
#include <cmath>
#include <ctime>
#include <fstream>

#include "base/text.h"
#include "formats/npy.h"

namespace fusewright::compare {
namespace {

constexpr size_t kLongestName = 254;

/// The hex digits of the name's UUID of version 3 in the DNS namespace (RFC 4122).
std::string uuid_of(std::string_view name) {
  llvm::MD5 hash;
  hash.update(llvm::StringRef("\x6b\xa7\xb8\x10\x9d\xad\x11\xd1\x80\xb4\x00\xc0\x4f\xd4\x30\xc8", 16));
  hash.update(llvm::StringRef(name));
  llvm::MD5::MD5Result digest = hash.final();
  digest[6] = (digest[6] & 0x0f) | 0x30;
  digest[8] = (digest[8] & 0x3f) | 0x80;
  return fmt::format("{:02x}", fmt::join(digest.begin(), digest.end(), ""));
}

std::string csv_cell(std::string text) {
  const size_t first = text.find_first_not_of(" \t\r\n");
  if (first != std::string::npos && contains("=+-@", text.substr(first, 1)) && !to_number<double>(text)) {
    text.insert(0, "'");
  }
  if (text.find_first_of(",\"\r\n") == std::string::npos) return text;
  return fmt::format("\"{}\"", fmt::join(split(text, "\""), "\"\""));
}

}  // namespace

OutputFolder::OutputFolder(fs::path path) : path_(std::move(path)) {
  std::error_code error;
  fs::create_directories(path_, error);
  if (error) refuse(Status::BadPath, "cannot create the folder '{}': {}", path_.string(), error.message());
}

fs::path OutputFolder::file(std::string name) const {
  name = as_file_name(std::move(name));
  if (name.size() <= kLongestName) return path_ / name;
  const std::string stored = uuid_of(name) + fs::path(name).extension().string();
  write_file(path_ / "mapping.csv", csv_line(std::array{stored, name}), std::ios::app);
  return path_ / stored;
}

fs::path OutputFolder::write(const std::string& name, std::string_view content) const {
  fs::path path = file(name);
  write_file(path, content);
  return path;
}

fs::path OutputFolder::write_npy(const std::string& name, const Tensor& tensor) const {
  fs::path path = file(name);
  with_status(Status::CannotWrite, [&] { fusewright::write_npy(path, tensor); });
  return path;
}

void write_file(const fs::path& path, std::string_view content, std::ios::openmode mode) {
  std::ofstream file(path, std::ios::binary | mode);
  file << content;
  file.close();
  if (!file)
    refuse(Status::CannotWrite, "cannot write '{}': {}", path.string(), std::generic_category().message(errno));
}

std::string as_file_name(std::string name) {
  name = printable(std::move(name));
  std::ranges::replace(name, '/', '_');
  return name.empty() || name == "." || name == ".." ? "_" + name : name;
}

std::string time_stamp() {
  const std::time_t now = std::time(nullptr);
  std::tm local{};
  std::array<char, 16> text{};
  std::strftime(text.data(), text.size(), "%Y%m%d%H%M%S", localtime_r(&now, &local));
  return text.data();
}

std::string csv_line(std::span<const std::string> cells) {
  std::vector<std::string> quoted(cells.size());
  std::ranges::transform(cells, quoted.begin(), csv_cell);
  return fmt::format("{}\r\n", fmt::join(quoted, ","));
}

std::string six_decimals(double value) {
  const std::string text = fmt::format("{:.6f}", value);
  return text == "-nan" || text == "-0.000000" ? text.substr(1) : text;
}

std::string shape_text(const Shape& shape) { return fmt::format("[{}]", fmt::join(shape, ",")); }

void Progress::advance() {
  constexpr size_t kWidth = 30;
  line_.update(
      [&] { return fmt::format("[{:<{}}] {}/{}", std::string(kWidth * done_ / steps_, '#'), kWidth, done_, steps_); });
  ++done_;
}

}  // namespace fusewright::compare
