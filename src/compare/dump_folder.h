#pragma once

#include <map>

#include "compare/commands.h"
#include "compare/stored_tensor.h"

namespace fusewright::compare {

/// A file, with what its name says.
struct DumpFile {
  enum class Kind : uint8_t { Device, Npy, Plain, Quantised };

  fs::path path;
  std::string name;  ///< Its real one, if it is stored under a number.
  Kind kind = Kind::Device;
  std::string op_type;
  std::string op;
  int64_t timestamp = 0;
  int64_t output = 0;  ///< Of a framework's tensor.
  std::optional<uint64_t> task, stream, task_type, context, thread;

  bool is_overflow_record() const { return name.starts_with("Opdebug.Node_OpDebug."); }
};

/// The regular files directly in a folder, in order, with only `path` and `name` set.
std::vector<DumpFile> list_files(const fs::path& folder);
/// The same for one file.
DumpFile name_file(const fs::path& path);
/// Fills in the rest, and says whether the name has one of the known forms.
bool parse_name(DumpFile& file);

/// Throws `Failure` if the file is unreadable or damaged.
ascend::Dump open_dump(const fs::path& path, int version);

inline const std::vector<ascend::TensorRecord>& records_of(const ascend::Dump& dump, Role role) {
  return role == Role::Input ? dump.inputs : dump.outputs;
}

/// Throws `Failure`, naming the dump's path, if it has no such tensor or that is damaged.
StoredTensor tensor_at(const ascend::Dump& dump, Slot slot, const fs::path& path, HiFloat8 hifloat8 = HiFloat8::Decode);

/// The latest dump of each op in a folder, or its latest tensors. Ops go by their names in the graph or in file names.
class DumpFolder {
 public:
  /// The files of an op: one, or the slices in their order, or a framework's outputs.
  struct Op {
    std::string name;
    std::vector<DumpFile> files;

    const DumpFile& first() const { return files.front(); }
    const DumpFile* output(int64_t index) const;
  };

  /// Reads only names.
  DumpFolder(fs::path path, const CompareOptions& options);

  /// Warns of the files that it skipped. Throws `Failure` if no others are left, or they are of several kinds.
  void require_usable() const;
  bool holds_only(DumpFile::Kind kind) const;
  bool holds_dumps() const { return holds_only(DumpFile::Kind::Device); }
  bool is_quantised() const;

  /// Null if there is none.
  const Op* find(std::string_view name) const;
  /// In the order of their timestamps.
  std::vector<const Op*> ops() const;

  bool is_sliced(const Op& op) const;
  /// For a folder of dumps.
  ascend::Dump load(const Op& op) const;
  /// For a framework's tensor.
  StoredTensor load(const DumpFile& file) const;

 private:
  void add(DumpFile file);

  fs::path path_;
  int version_;
  bool merge_slices_;
  std::map<std::string, Op, std::less<>> ops_;
  std::vector<std::string> skipped_;
};

}  // namespace fusewright::compare
