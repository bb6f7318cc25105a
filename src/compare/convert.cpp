#include "compare/convert.h"

#include <algorithm>

#include "base/text.h"
#include "compare/layouts.h"
#include "compare/python_services.h"

namespace fusewright::compare {
namespace {

std::string stem_of(std::string_view name, Slot slot) {
  return fmt::format("{}.{}.{}", name, name_of(slot.role), slot.index);
}

/// With the last part of the op's own name in place of the whole.
std::string short_name(const DumpFile& file, const ascend::Dump& dump) {
  std::vector<std::string_view> fields = split(file.name, ".");
  if (fields.size() == 5 && !dump.op_name.empty()) fields[1] = split(dump.op_name, "/").back();
  return fmt::to_string(fmt::join(fields, "."));
}

class Converter {
 public:
  explicit Converter(const ConvertOptions& options) : options_(options), folder_(options.output) {}

  Status status() const { return status_; }

  /// Gives the file's line of the list of failures, or nothing.
  std::string convert(const DumpFile& file) {
    std::string failures;
    const bool opened = attempt([&] {
      const ascend::Dump dump = open_dump(file.path, options_.version);
      for (const Slot slot : slots_of(dump)) {
        if (!attempt([&] { convert_tensor(file, dump, slot); }))
          failures += fmt::format(",{}:{}", name_of(slot.role), slot.index);
      }
      if (options_.layout) return;
      save_raw(file.name + ".l1buffer", dump.buffers);
      save_raw(file.name + ".space", dump.workspaces);
    });
    return opened && failures.empty() ? "" : fmt::format("{}{}\n", printable(file.path.string()), failures);
  }

 private:
  bool attempt(const auto& body) try {
    body();
    return true;
  } catch (const Error& error) {
    remark(error.what());
    keep_first(status_, status_of(error));
    return false;
  }

  std::vector<Slot> slots_of(const ascend::Dump& dump) const {
    if (options_.slot) return {*options_.slot};
    std::vector<Slot> slots;
    for (const Role role : {Role::Input, Role::Output}) {
      for (int64_t index = 0; index < std::ssize(records_of(dump, role)); ++index) slots.push_back({role, index});
    }
    return slots;
  }

  void save_raw(const std::string& name, const std::vector<ascend::TensorRecord>& records) const {
    for (size_t i = 0; i < records.size(); ++i) folder_.write(fmt::format("{}.{}.bin", name, i), records[i].payload);
  }

  void change_layout(StoredTensor& stored) const {
    const std::string_view layout = *options_.layout;
    if (is_plain(stored.layout) && stored.tensor.shape().size() != 4) stored.layout = "ND";
    if (stored.layout == layout) return;
    Shape target = options_.shape;
    // An original shape is a plain one, which says nothing of the blocks.
    if (target.empty() && layout != "FRACTAL_Z") target = original_shape_for(stored, layout);
    const View view = to_layout(stored, layout, target, options_.scripts);
    if (view.type() != stored.tensor.type()) stored.type_name = name_of(view.type());
    stored.tensor = (target.empty() ? view : crop(view, target)).dense();
    stored.layout = layout;
  }

  void convert_tensor(const DumpFile& file, const ascend::Dump& dump, Slot slot) const {
    if (file.is_overflow_record() && !options_.layout && slot.role == Role::Output) {
      convert_overflow_record(file, dump, slot.index, folder_);
      return;
    }
    const std::string& type = options_.file_type;
    const std::string stem = stem_of(file.name, slot);
    StoredTensor stored = tensor_at(dump, slot, file.path, type == "bin" ? HiFloat8::KeepCodes : HiFloat8::Decode);
    try {
      if (options_.layout) change_layout(stored);
    } catch (const Error& error) {
      refuse(status_of(error), "cannot convert {} {} of '{}': {}", name_of(slot.role), slot.index, file.path.string(),
             error.what());
    }
    const Tensor& tensor = stored.tensor;
    if (type == "bin") {
      const Shape sizes = options_.layout ? tensor.shape() : Shape{tensor.elements()};
      folder_.write(fmt::format("{}.{}.{}.{}.bin", stem, fmt::join(sizes, "_"), stored.type_name, stored.layout),
                    {static_cast<const char*>(tensor.data()), tensor.bytes()});
    } else if (type == "pt") {
      PythonServices& python = python_services();
      with_status(Status::CannotWrite, [&] { python.save_for_torch(folder_.file(stem + ".pt"), numpy_copy(tensor)); });
    } else if (type == "msnpy") {
      folder_.write_npy(fmt::format("{}.{}.npy", stem_of(short_name(file, dump), slot), stored.layout),
                        in_numpy_type(tensor));
    } else if (options_.layout) {
      folder_.write_npy(fmt::format("{}.{}.npy", stem, fmt::join(tensor.shape(), "x")), in_numpy_type(tensor));
    } else {
      save_npy(file, slot, stored, folder_);
    }
  }

  const ConvertOptions& options_;
  OutputFolder folder_;
  Status status_ = Status::Success;
};

std::vector<DumpFile> files_named(const std::string& text) {
  std::error_code too_long;
  if (fs::is_directory(text, too_long)) return list_files(text);
  std::vector<DumpFile> files;
  for (const std::string_view path :
       fs::exists(text, too_long) ? std::vector<std::string_view>{text} : split(text, ",")) {
    if (path.empty()) continue;
    if (!fs::is_regular_file(path)) refuse(Status::BadPath, "'{}' is not a file", path);
    files.push_back(name_file(path));
  }
  return files;
}

}  // namespace

ascend::OverflowRecord convert_overflow_record(const DumpFile& file, const ascend::Dump& dump, size_t index,
                                               const OutputFolder& folder) {
  ascend::OverflowRecord record;
  try {
    record = ascend::parse_overflow_record(dump.outputs[index].payload);
  } catch (const Error& error) {
    const bool is_unknown = dynamic_cast<const Unsupported*>(&error) != nullptr;
    refuse(is_unknown ? Status::BadOverflowRecord : Status::BadData, "cannot read '{}': {}", file.path.string(),
           error.what());
  }
  folder.write(fmt::format("{}.output.{}.json", file.name, index), record.json);
  return record;
}

fs::path save_npy(const DumpFile& file, Slot slot, const StoredTensor& stored, const OutputFolder& folder) {
  return folder.write_npy(stem_of(file.name, slot) + ".npy", in_numpy_type(stored.tensor));
}

Status convert_command(ConvertOptions options) {
  if (!options.layout && (options.slot || !options.shape.empty() || !options.scripts.empty())) {
    refuse(Status::BadArgument, "-o, -i, -s and -c need -f");
  }
  if (options.layout && !is_layout_name(*options.layout))
    refuse(Status::BadArgument, "the layout '{}' is unknown", *options.layout);
  if (!options.scripts.empty() && !fs::is_directory(options.scripts))
    refuse(Status::BadPath, "'{}' is not a folder", options.scripts.string());
  std::error_code too_long;
  const bool is_one_file = fs::is_regular_file(options.dumps, too_long);
  const std::vector<DumpFile> files = files_named(options.dumps);
  if (files.empty()) refuse(Status::BadArgument, "'{}' holds no file to convert", options.dumps);
  if (!is_one_file) {
    options.slot.reset();
    options.shape.clear();
  }
  Converter converter(options);
  Progress progress(files.size());
  std::string failures;
  for (const DumpFile& file : files) {
    progress.advance();
    failures += converter.convert(file);
  }
  if (!is_one_file && !failures.empty()) OutputFolder(options.output).write("convert_failed_file_list.txt", failures);
  return converter.status();
}

}  // namespace fusewright::compare
