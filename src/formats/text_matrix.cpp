#include "formats/text_matrix.h"

#include "base/check.h"
#include "base/mapped_file.h"
#include "base/text.h"

namespace fusewright {

Tensor read_text_matrix(const std::filesystem::path& path) {
  const MappedFile file(path);
  const auto numbers = std::make_shared<std::vector<double>>();
  int64_t rows = 0;
  int64_t line_number = 0;
  size_t columns = 0;
  for (const std::string_view line : lines_of(file.bytes())) {
    ++line_number;
    const size_t before = numbers->size();
    for (const std::string_view word : split(line.substr(0, line.find('#')), " \t")) {
      if (word.empty()) continue;
      const std::optional<double> number = to_number<double>(word.substr(word.starts_with('+') ? 1 : 0));
      if (!number) {
        fail("cannot read '{}': line {}: '{:.40}' is not a number; put blanks between numbers, and # before a title",
             path.string(), line_number, word);
      }
      numbers->push_back(*number);
    }
    const size_t count = numbers->size() - before;
    if (count == 0) continue;
    if (rows++ == 0) columns = count;
    if (count != columns) {
      fail("cannot read '{}': line {} has {} numbers, not {}", path.string(), line_number, count, columns);
    }
  }
  Shape shape{rows, static_cast<int64_t>(columns)};
  std::erase(shape, 1);
  return {DType::Float64, shape, numbers->data(), numbers};
}

}  // namespace fusewright
