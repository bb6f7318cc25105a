#include "check/reduced_folder.h"

#include "base/atomic_file.h"
#include "check/tensor_files.h"
#include "formats/onnx_writer.h"

namespace fusewright::checking {
namespace {

/// Also tells an earlier reduction from a user's own files.
constexpr std::string_view kVerdictFile = "fusewright-verdict.txt";

}  // namespace

void require_room_to_reduce(const std::filesystem::path& folder, const std::string& model) {
  std::error_code absent;
  if (equivalent(folder / "model.onnx", model, absent))
    fail("cannot reduce into '{}': that would overwrite the model", folder.string());
  if (exists(folder, absent) && !is_empty(folder, absent) && !exists(folder / kVerdictFile, absent))
    fail("cannot reduce into '{}': it holds other files", folder.string());
}

std::string write_reduced(Culprit culprit, const std::string& verdict, const std::filesystem::path& folder) {
  create_folder(folder);
  write_atomically(folder / kVerdictFile, verdict + "\n");
  remove_all(folder / "inputs");
  create_folder(folder / "inputs");
  // No file stands for a sequence without items.
  std::erase_if(culprit.model.inputs, [&](const Port& input) {
    if (!input.is_sequence || !tensors_of(culprit.inputs.at(input.name)).empty()) return false;
    culprit.model.nodes.insert(culprit.model.nodes.begin(), {"", "", "SequenceEmpty", {}, {input.name}});
    return true;
  });
  std::set<std::string> stems;
  for (const Port& input : culprit.model.inputs) {
    for (size_t item = 0; input.is_sequence && item <= tensors_of(culprit.inputs.at(input.name)).size(); ++item)
      stems.insert(fmt::format("{}.{}", file_stem(input.name), item));
  }
  for (Port& input : culprit.model.inputs) {
    const std::string name = input.name;
    // Names that differ only in what a file's name cannot hold would share one, as would a sequence's items.
    while (!stems.insert(file_stem(input.name)).second) input.name = fmt::format("{}-{}", stems.size(), input.name);
    if (input.name != name)
      culprit.model.nodes.insert(culprit.model.nodes.begin(), {"", "", "Identity", {input.name}, {name}});
    write_value(folder / "inputs", file_stem(input.name), culprit.inputs.at(name));
  }
  write_atomically(folder / "model.onnx", write_onnx(culprit.model));
  return folder / "model.onnx";
}

}  // namespace fusewright::checking
