#include "compare/dump_folder.h"

#include <unistd.h>

#include <algorithm>

#include "base/mapped_file.h"
#include "base/text.h"
#include "compare/output.h"
#include "compare/slices.h"
#include "formats/npy.h"

namespace fusewright::compare {
namespace {

using Kind = DumpFile::Kind;
using RealNames = std::map<std::string, std::string>;

constexpr std::string_view kMappingFile = "mapping.csv";
constexpr uint64_t kSlicedTask = 4;

bool is_numbered(const fs::path& path) {
  return is_digits((path.extension() == ".npy" ? path.stem() : path.filename()).string());
}

RealNames read_real_names(const fs::path& folder) {
  RealNames names;
  if (!fs::is_regular_file(folder / kMappingFile)) return names;
  const MappedFile file(folder / kMappingFile);
  for (const std::string_view line : lines_of(file.bytes())) {
    std::vector<std::string_view> cells = split(line, ",");
    for (std::string_view& cell : cells) {
      constexpr std::string_view kAround = "\" \t";
      cell.remove_prefix(std::min(cell.find_first_not_of(kAround), cell.size()));
      cell = cell.substr(0, cell.find_last_not_of(kAround) + 1);
    }
    std::erase(cells, "");
    if (cells.size() == 2) names.emplace(cells[0], cells[1]);
  }
  return names;
}

DumpFile with_real_name(const fs::path& path, const RealNames& names) {
  const auto real = is_numbered(path) ? names.find(path.filename()) : names.end();
  return {.path = path, .name = real == names.end() ? path.filename().string() : real->second};
}

int64_t timestamp_of(std::string_view digits) { return digits.size() == 16 ? to_number(digits).value_or(0) : 0; }

bool is_slice(const DumpFile& file) { return file.task_type == kSlicedTask; }

/// Files of one op with the same place replace one another.
int64_t place_of(const DumpFile& file, bool merge_slices) {
  if (!merge_slices || !is_slice(file)) return file.output;
  return split_slice_name(file.op).slice.value_or(file.thread.value_or(0));
}

}  // namespace

std::vector<DumpFile> list_files(const fs::path& folder) {
  const RealNames names = read_real_names(folder);
  std::vector<DumpFile> files;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    std::error_code unreadable;
    if (entry.is_regular_file(unreadable) && entry.path().filename() != kMappingFile) {
      files.push_back(with_real_name(entry.path(), names));
    }
  }
  std::ranges::sort(files, {}, &DumpFile::name);
  return files;
}

DumpFile name_file(const fs::path& path) {
  return with_real_name(path, is_numbered(path) ? read_real_names(path.parent_path()) : RealNames());
}

bool parse_name(DumpFile& file) {
  static const std::map<std::string_view, Kind> kSuffixes{
      {"npy", Kind::Npy}, {"pb", Kind::Plain}, {"quant", Kind::Quantised}};
  const std::vector<std::string_view> fields = split(file.name, ".");
  const size_t count = fields.size();
  if (count == 4 && kSuffixes.contains(fields[3])) {
    if (!is_digits(fields[1]) || !to_number(fields[1]) || !is_digits(fields[2])) return false;
    file.kind = kSuffixes.at(fields[3]);
    file.op = fields[0];
    file.output = *to_number(fields[1]);
    file.timestamp = timestamp_of(fields[2]);
    return true;
  }
  if (count != 4 && count != 5 && count != 8 && count != 9) return false;
  if (!std::all_of(fields.begin() + 2, fields.end(), is_digits)) return false;
  const size_t time = count % 2 == 0 ? 3 : 4;
  file.op_type = fields[0];
  file.op = fields[1];
  file.task = to_number<uint64_t>(fields[2]);
  if (time == 4) file.stream = to_number<uint64_t>(fields[3]);
  file.timestamp = timestamp_of(fields[time]);
  if (count >= 8) {
    file.task_type = to_number<uint64_t>(fields[time + 1]);
    file.context = to_number<uint64_t>(fields[time + 2]);
    file.thread = to_number<uint64_t>(fields[time + 3]);
    if (!file.task_type || file.task_type > kSlicedTask) {
      refuse(Status::BadTaskType, "'{}' has the unknown task type {}", file.path.string(), fields[time + 1]);
    }
  }
  return true;
}

ascend::Dump open_dump(const fs::path& path, int version) {
  try {
    return ascend::read_dump(path, version);
  } catch (const ascend::SizesDisagree& error) {
    throw Failure(Status::BadNanoSizes, error.what());
  } catch (const Error& error) {
    throw Failure(access(path.c_str(), R_OK) == 0 ? Status::BadData : Status::CannotOpen, error.what());
  }
}

StoredTensor tensor_at(const ascend::Dump& dump, Slot slot, const fs::path& path, HiFloat8 hifloat8) try {
  const std::vector<ascend::TensorRecord>& records = records_of(dump, slot.role);
  if (slot.index < 0 || slot.index >= std::ssize(records))
    refuse(Status::OutOfRange, "there are only {}", records.size());
  return decode(records[slot.index], hifloat8);
} catch (const Error& error) {
  refuse(status_of(error), "cannot read {} {} of '{}': {}", name_of(slot.role), slot.index, path.string(),
         error.what());
}

const DumpFile* DumpFolder::Op::output(int64_t index) const {
  const auto found = std::ranges::find(files, index, &DumpFile::output);
  return found == files.end() ? nullptr : &*found;
}

DumpFolder::DumpFolder(fs::path path, const CompareOptions& options)
    : path_(std::move(path)), version_(options.version), merge_slices_(options.merge_slices) {
  for (DumpFile& file : list_files(path_)) {
    if (parse_name(file)) {
      add(std::move(file));
    } else {
      skipped_.push_back(file.path.string());
    }
  }
}

void DumpFolder::add(DumpFile file) {
  const std::string name(merge_slices_ && is_slice(file) ? split_slice_name(file.op).op : file.op);
  std::vector<DumpFile>& files = ops_.try_emplace(name, Op{name}).first->second.files;
  const auto place = [&](const DumpFile& each) { return std::pair(each.kind, place_of(each, merge_slices_)); };
  const auto rival = std::ranges::lower_bound(files, place(file), {}, place);
  if (rival == files.end() || place(*rival) != place(file)) {
    files.insert(rival, std::move(file));
  } else if (rival->timestamp <= file.timestamp) {
    *rival = std::move(file);
  }
}

void DumpFolder::require_usable() const {
  for (const std::string& file : skipped_) remark(fmt::format("skipping '{}', whose name is not that of a dump", file));
  if (ops_.empty()) refuse(Status::BadFolder, "'{}' holds no dump", path_.string());
  if (!holds_only(ops_.begin()->second.first().kind)) {
    refuse(Status::BadFolder, "'{}' holds several kinds of dump; give each kind its own folder", path_.string());
  }
}

bool DumpFolder::holds_only(Kind kind) const {
  return std::ranges::all_of(
      ops_, [&](const auto& op) { return op.second.first().kind == kind && op.second.files.back().kind == kind; });
}

bool DumpFolder::is_quantised() const {
  constexpr std::array kMarks{"_quant", "_dequant", "AscendQuant", "AscendWeightQuant", "AscendDequant", "AntiQuant"};
  return std::ranges::any_of(ops_, [&](const auto& op) {
    return op.second.first().kind == Kind::Quantised ||
           std::ranges::any_of(kMarks, [&](const char* mark) { return contains(op.first, mark); });
  });
}

const DumpFolder::Op* DumpFolder::find(std::string_view name) const {
  std::string key(name);
  std::ranges::replace_if(key, [](char letter) { return letter == '/' || letter == '.'; }, '_');
  auto found = ops_.find(key);
  if (found == ops_.end() && merge_slices_) found = ops_.find(split_slice_name(key).op);
  return found == ops_.end() ? nullptr : &found->second;
}

std::vector<const DumpFolder::Op*> DumpFolder::ops() const {
  std::vector<const Op*> ops;
  ops.reserve(ops_.size());
  for (const auto& [name, op] : ops_) ops.push_back(&op);
  std::ranges::sort(ops, {}, [](const Op* op) { return std::tie(op->first().timestamp, op->name); });
  return ops;
}

bool DumpFolder::is_sliced(const Op& op) const { return merge_slices_ && is_slice(op.first()); }

ascend::Dump DumpFolder::load(const Op& op) const {
  if (!is_sliced(op)) return open_dump(op.first().path, version_);
  std::vector<ascend::Dump> slices;
  slices.reserve(op.files.size());
  for (const DumpFile& file : op.files) slices.push_back(open_dump(file.path, version_));
  const auto latest = std::ranges::max_element(op.files, {}, &DumpFile::timestamp) - op.files.begin();
  try {
    return merge_slices(std::move(slices), latest);
  } catch (const Error& error) {
    refuse(status_of(error), "cannot merge the slices of '{}': {}", op.first().path.string(), error.what());
  }
}

StoredTensor DumpFolder::load(const DumpFile& file) const {
  if (file.kind == Kind::Npy) {
    const Tensor tensor = map_npy(file.path);
    return {tensor, name_of(tensor.type()), "ND"};
  }
  return tensor_at(open_dump(file.path, version_), Slot(), file.path);
}

}  // namespace fusewright::compare
