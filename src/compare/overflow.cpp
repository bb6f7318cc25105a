#include <algorithm>
#include <cmath>
#include <set>

#include "base/text.h"
#include "compare/convert.h"
#include "metrics/sums.h"
#include "primitives/elements.h"

namespace fusewright::compare {
namespace {

/// As NumPy prints it: the fewest digits that give the value back in its type.
std::string shortest(DType type, long double exact) {
  if (type == DType::Bool) return exact != 0 ? "True" : "False";
  if (!is_float(type)) return fmt::format("{:.0f}", exact);
  const double value = prim::round_to(type, static_cast<double>(exact));
  if (std::isnan(value)) return "nan";
  double rounded = value;
  for (int digits = 0; digits < std::numeric_limits<double>::max_digits10; ++digits) {
    rounded = to_number<double>(fmt::format("{:.{}e}", value, digits)).value_or(value);
    if (prim::round_to(type, rounded) == value) break;
  }
  const std::string text = fmt::to_string(rounded);
  return text.find_first_of(".en") == std::string::npos ? text + ".0" : text;
}

std::string describe(const StoredTensor& stored) {
  const Tensor tensor = in_numpy_type(stored.tensor);
  const DType type = is_complex(tensor.type()) ? DType::Float64 : tensor.type();
  Team alone(1);
  const Sums sums = sum_up(tensor, tensor, {0, tensor.elements()}, alone);
  return fmt::format("[Format: {}] [Shape: ({}{})] [Dtype: {}] [Max: {}] [Min: {}] [Mean: {}]", stored.layout,
                     fmt::join(tensor.shape(), ", "), tensor.shape().size() == 1 ? "," : "", name_of(tensor.type()),
                     shortest(type, sums.mine.most), shortest(type, sums.mine.least),
                     shortest(is_float(type) ? type : DType::Float64, sums.mine.total / sums.count));
}

bool is_dump_of(const DumpFile& file, const ascend::Overflow& overflow) {
  constexpr uint64_t kUnset = 65535;
  const auto matches = [](std::optional<uint64_t> id, uint64_t wanted) {
    return wanted == 0 || wanted == kUnset || id == wanted;
  };
  return !file.is_overflow_record() && file.task == overflow.task &&
         file.stream.value_or(overflow.stream) == overflow.stream && matches(file.context, overflow.context) &&
         matches(file.thread, overflow.thread);
}

/// The dumps in a folder and in those below it, earliest first.
std::vector<DumpFile> find_dumps(const fs::path& top) {
  std::set<fs::path> folders{top};
  for (const fs::directory_entry& entry :
       fs::recursive_directory_iterator(top, fs::directory_options::skip_permission_denied)) {
    if (entry.is_directory() && !entry.is_symlink()) folders.insert(entry.path());
  }
  std::vector<DumpFile> dumps;
  for (const fs::path& folder : folders) {
    for (DumpFile& file : list_files(folder)) {
      if (parse_name(file) && file.kind == DumpFile::Kind::Device) dumps.push_back(std::move(file));
    }
  }
  std::ranges::sort(dumps, {}, [](const DumpFile& file) { return std::tie(file.timestamp, file.path); });
  return dumps;
}

/// Converts the dump of the op that the record is about, and gives the lines of the summary.
std::string explain(const DumpFile& debug, const ascend::OverflowRecord& record, const std::vector<DumpFile>& dumps,
                    const OutputFolder& folder) {
  if (record.overflows.empty()) {
    refuse(record.is_old ? Status::BadOverflowRecord : Status::NoOverflowInRecord, "every status in '{}' is zero",
           debug.path.string());
  }
  std::string text;
  for (const ascend::Overflow& each : record.overflows) {
    text += fmt::format(" [{}][TaskId:{}][StreamId:{}][Status:{}]\n", each.unit, each.task, each.stream, each.status);
  }
  text += fmt::format(" [timestamp:{}]\n", debug.timestamp);
  const auto file = std::ranges::find_if(dumps, [&](const DumpFile& dump) {
    return dump.path.parent_path() == debug.path.parent_path() &&
           std::ranges::any_of(record.overflows, [&](const ascend::Overflow& each) { return is_dump_of(dump, each); });
  });
  if (file == dumps.end()) return text;
  const ascend::Dump dump = open_dump(file->path, 2);
  for (const Role role : {Role::Input, Role::Output}) {
    for (int64_t index = 0; index < std::ssize(records_of(dump, role)); ++index) {
      const StoredTensor stored = tensor_at(dump, {role, index}, file->path);
      text += fmt::format(" {}\n -{}\n", save_npy(*file, {role, index}, stored, folder).filename().string(),
                          describe(stored));
    }
  }
  return printable(fmt::format("[{}] {}", file->op_type, dump.op_name.empty() ? file->op : dump.op_name)) + "\n" + text;
}

}  // namespace

Status overflow_command(const fs::path& dumps, const fs::path& output, int64_t count) {
  if (!fs::is_directory(dumps)) refuse(Status::BadPath, "'{}' is not a folder", dumps.string());
  const OutputFolder folder(output);
  const std::vector<DumpFile> files = find_dumps(dumps);
  Status status = Status::Success;
  std::string text;
  int number = 0;
  for (const DumpFile& file : files) {
    if (!file.is_overflow_record() || count-- <= 0) continue;
    try {
      const ascend::Dump dump = open_dump(file.path, 2);
      for (size_t index = 0; index < dump.outputs.size(); ++index) {
        const std::string lines = explain(file, convert_overflow_record(file, dump, index, folder), files, folder);
        text += fmt::format("{:=<49}[{}]{:=<50}\n{}", "", ++number, "", lines);
      }
    } catch (const Error& error) {
      remark(error.what());
      keep_first(status, status_of(error));
    }
  }
  if (text.empty() && status == Status::Success)
    remark(fmt::format("'{}' holds no record of an overflow", dumps.string()));
  if (!text.empty()) folder.write(fmt::format("overflow_summary_{}.txt", time_stamp()), text);
  fmt::print("{}", text);
  return status;
}

}  // namespace fusewright::compare
