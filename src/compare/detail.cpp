#include "compare/detail.h"

#include <algorithm>
#include <cmath>

#include "base/text.h"
#include "metrics/widen.h"

namespace fusewright::compare {
namespace {

constexpr std::string_view kAbsoluteFile = "absolute_error_topn.csv";
constexpr std::string_view kRelativeFile = "relative_error_topn.csv";
constexpr std::string_view kSummaryFile = "summary.txt";

struct Element {
  int64_t index;
  double mine, golden, gap;

  double ratio() const { return gap / std::abs(golden); }
};

/// The elements of the largest errors, and the extremes of all. A NaN is larger than any number.
class Ranking {
 public:
  explicit Ranking(size_t count) : count_(count) {}

  void add(double error, const Element& element) {
    least_ = std::fmin(least_, error);
    const Entry entry{std::isnan(error), std::isnan(error) ? 0 : error, element};
    if (worst_.size() == count_ && !is_worse(entry, worst_.front())) return;
    worst_.push_back(entry);
    std::ranges::push_heap(worst_, is_worse);
    if (worst_.size() <= count_) return;
    std::ranges::pop_heap(worst_, is_worse);
    worst_.pop_back();
  }

  std::vector<Element> worst() const {
    std::vector<Entry> sorted = worst_;
    std::ranges::sort(sorted, is_worse);
    std::vector<Element> elements(sorted.size());
    std::ranges::transform(sorted, elements.begin(), &Entry::element);
    return elements;
  }

  std::string extremes(std::string_view kind) const {
    const auto most = std::ranges::min_element(worst_, is_worse);
    return fmt::format("Min{0}Error:{1}\nMax{0}Error:{2}\n", kind, six_decimals(least_),
                       six_decimals(most == worst_.end() || most->is_nan ? NAN : most->error));
  }

 private:
  struct Entry {
    bool is_nan;
    double error;
    Element element;
  };

  static bool is_worse(const Entry& a, const Entry& b) {
    return std::tie(a.is_nan, a.error, a.element.index) > std::tie(b.is_nan, b.error, b.element.index);
  }

  size_t count_;
  std::vector<Entry> worst_;
  double least_ = NAN;
};

class LineWriter {
 public:
  explicit LineWriter(const DetailPair& pair)
      : shape_(pair.mine.shape()),
        axes_(shape_.empty() ? "ID" : fmt::to_string(fmt::join(pair.axes, " "))),
        are_bools_(pair.mine.type() == DType::Bool && pair.golden.type() == DType::Bool) {
    shape_.resize(std::max<size_t>(shape_.size(), shape_.empty() ? 1 : 4), 1);
  }

  const std::string& axes() const { return axes_; }
  std::string header() const {
    return fmt::format("Index,{},NPUDump,GroundTruth,AbsoluteError,RelativeError\n", axes_);
  }

  /// The tab after each number keeps a spreadsheet from rounding it.
  std::string line(const Element& element, bool is_ranked) const {
    Shape place(shape_.size());
    int64_t rest = element.index;
    for (size_t axis = place.size(); axis-- > 0; rest /= shape_[axis]) place[axis] = rest % shape_[axis];
    const std::string start = fmt::format("{},{}", element.index, fmt::join(place, " "));
    const auto flag = [](double value) { return value != 0 ? "True" : "False"; };
    if (are_bools_) return fmt::format("{},{},{},-,-\n", start, flag(element.mine), flag(element.golden));
    const auto cell = [&](double value) {
      return is_ranked && !std::isfinite(value) ? "-\t" : six_decimals(value) + '\t';
    };
    return fmt::format("{},{},{},{},{}\n", start, cell(element.mine), cell(element.golden), cell(element.gap),
                       is_ranked || std::isfinite(element.ratio()) ? cell(element.ratio()) : "-");
  }

 private:
  Shape shape_;
  std::string axes_;
  bool are_bools_;
};

/// A complex number shows as its modulus.
std::vector<Element> read_elements(const DetailPair& pair, Range range) {
  const int parts = is_complex(pair.mine.type()) || is_complex(pair.golden.type()) ? 2 : 1;
  std::array<long double, 2 * kWidenedPiece> mine;
  std::array<long double, 2 * kWidenedPiece> golden;
  widen(pair.mine, range, parts, mine.data());
  widen(pair.golden, range, parts, golden.data());
  std::vector<Element> elements;
  for (int64_t i = 0; i < range.size(); ++i) {
    const auto value = [&](const auto& part) {
      return static_cast<double>(parts == 1 ? part(i) : std::hypot(part(2 * i), part(2 * i + 1)));
    };
    elements.push_back({range.begin + i, value([&](int64_t at) { return mine[at]; }),
                        value([&](int64_t at) { return golden[at]; }),
                        std::abs(value([&](int64_t at) { return mine[at] - golden[at]; }))});
  }
  return elements;
}

void remove_earlier(const OutputFolder& folder, const std::string& prefix) {
  for (const DumpFile& file : list_files(folder.path())) {
    if (!file.name.starts_with(prefix)) continue;
    const fs::path rest = file.name.substr(prefix.size());
    const bool holds_elements = rest.extension() == ".csv" && is_digits(rest.stem().string());
    if (holds_elements || rest == kAbsoluteFile || rest == kRelativeFile || rest == kSummaryFile) fs::remove(file.path);
  }
}

}  // namespace

void write_detail(const DetailPair& pair, const DetailOptions& options, const OutputFolder& folder) {
  const std::string name =
      as_file_name(fmt::format("{}_{}_{}", options.op, name_of(options.slot.role), options.slot.index));
  remove_earlier(folder, name + "_");
  folder.write_npy(name + ".npy", in_numpy_type(pair.mine.dense()));

  const LineWriter writer(pair);
  const int64_t count = pair.mine.elements();
  Ranking absolute(options.worst_count);
  Ranking relative(options.worst_count);
  for (int64_t first = 0; first < count; first += options.lines_per_file) {
    const int64_t end = std::min(count, first + options.lines_per_file);
    std::string text = writer.header();
    for (int64_t start = first; start < end; start += kWidenedPiece) {
      for (const Element& element : read_elements(pair, {start, std::min(end, start + kWidenedPiece)})) {
        absolute.add(element.gap, element);
        relative.add(element.golden == 0 ? 0 : element.ratio(), element);
        if (options.every_element) text += writer.line(element, false);
      }
    }
    if (options.every_element) folder.write(fmt::format("{}_{}.csv", name, first), text);
  }
  const auto write_ranking = [&](const Ranking& ranking, std::string_view file, std::string_view kind) {
    std::string text = writer.header();
    for (const Element& element : ranking.worst()) text += writer.line(element, true);
    folder.write(fmt::format("{}_{}", name, file), text);
    fmt::print("The largest {} errors:\n{}\n", kind, text);
  };
  write_ranking(absolute, kAbsoluteFile, "absolute");
  write_ranking(relative, kRelativeFile, "relative");
  folder.write(fmt::format("{}_{}", name, kSummaryFile),
               fmt::format("TotalCount:{}\nNPUDump:{}\nGroundTruth:{}\nFormat:{}\n{}{}", count,
                           printable(pair.my_names), printable(pair.golden_names), writer.axes(),
                           absolute.extremes("Absolute"), relative.extremes("Relative")));
}

}  // namespace fusewright::compare
