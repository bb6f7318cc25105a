#include "model/sample_files.h"

#include <algorithm>
#include <cctype>

#include "base/check.h"
#include "formats/npy.h"
#include "formats/npz.h"

namespace fusewright {
namespace {

namespace fs = std::filesystem;

Feed as_only_input(Tensor tensor, const fs::path& file, const Signature& signature) {
  if (signature.inputs().size() != 1) {
    fail("'{}' holds one array, but the model has {} inputs: give each sample as a .npz file or a folder of NAME.npy",
         file.string(), signature.inputs().size());
  }
  return {{signature.inputs().front().name, std::move(tensor)}};
}

std::optional<Feed> read_sample(const fs::path& entry, const Signature& signature) {
  if (entry.filename().string().starts_with('.')) return std::nullopt;
  if (is_directory(entry)) return first_items(read_input_folder(entry, signature));
  if (entry.extension() == ".npy") return as_only_input(read_npy(entry), entry, signature);
  if (entry.extension() != ".npz") return std::nullopt;
  Feed feed = read_npz(entry);
  // NumPy's name for an array that was saved without one.
  if (feed.size() == 1 && feed.contains("arr_0")) return as_only_input(feed.begin()->second, entry, signature);
  return feed;
}

}  // namespace

std::string file_stem(std::string_view tensor_name) {
  constexpr size_t kLongest = 200;
  std::string stem(tensor_name.substr(0, kLongest));
  const auto unsafe = [](unsigned char letter) { return std::isalnum(letter) == 0 && letter != '.' && letter != '-'; };
  std::ranges::replace_if(stem, unsafe, '_');
  if (stem.empty() || stem.front() == '.' || stem.front() == '-') stem.insert(stem.begin(), '_');
  return stem;
}

std::string UniqueStems::take(std::string_view tensor_name) {
  std::string stem = file_stem(tensor_name);
  for (size_t number = taken_.size(); !taken_.insert(stem).second; ++number)
    stem = fmt::format("{}-{}", file_stem(tensor_name), number);
  return stem;
}

ItemsByName read_input_folder(const fs::path& folder, const Signature& signature, ItemsByName given) {
  bool any = false;
  for (const auto* const group : {&signature.inputs(), &signature.optional_inputs()}) {
    for (const TensorInfo& info : *group) {
      const std::string stem = folder / file_stem(info.name);
      const auto add = [&, is_wanted = !given.contains(info.name)](const std::string& file) {
        if (!fs::exists(file)) return false;
        if (is_wanted) given[info.name].push_back(read_npy(file));
        return any = true;
      };
      if (add(stem + ".npy") || !info.is_sequence) continue;
      for (int item = 0; add(fmt::format("{}.{}.npy", stem, item));) ++item;
    }
  }
  if (!any && !signature.inputs().empty()) fail("'{}' holds no NAME.npy for any input", folder.string());
  return given;
}

Feed first_items(const ItemsByName& inputs) {
  Feed feed;
  for (const auto& [name, items] : inputs) feed.emplace(name, items.front());
  return feed;
}

void for_each_sample(const fs::path& folder, const Signature& signature, const std::function<void(Sample)>& visit) {
  std::error_code error;
  std::vector<fs::path> entries(fs::directory_iterator(folder, error), {});
  if (error) fail("cannot read the folder of samples '{}': {}", folder.string(), error.message());
  std::ranges::sort(entries);
  bool any = false;
  for (const fs::path& entry : entries) {
    if (std::optional<Feed> feed = read_sample(entry, signature)) {
      any = true;
      visit({fmt::format("sample '{}'", entry.string()), std::move(*feed)});
    }
  }
  if (!any) fail("'{}' holds no samples: no .npz file, .npy file or sub-folder", folder.string());
}

}  // namespace fusewright
