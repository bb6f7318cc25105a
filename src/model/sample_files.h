#pragma once

#include <filesystem>
#include <set>
#include <string>
#include <vector>

#include "model/signature.h"

namespace fusewright {

/// A feed, and how messages refer to it.
struct Sample {
  std::string name;
  Feed feed;
};

/// The stem of the file for a tensor: its name, with whatever is unsafe in a file name replaced.
std::string file_stem(std::string_view tensor_name);

/// Numbers a stem if an earlier tensor has taken it.
class UniqueStems {
 public:
  std::string take(std::string_view tensor_name);

 private:
  std::set<std::string> taken_;
};

using ItemsByName = std::map<std::string, std::vector<Tensor>>;

/// Reads each input that has a NAME.npy in the folder, and each sequence that has NAME.0.npy, NAME.1.npy and so on.
/// Those that are `given` stay as they are. Throws `Error` if the model has inputs and the folder has none of them.
ItemsByName read_input_folder(const std::filesystem::path& folder, const Signature& signature, ItemsByName given = {});
Feed first_items(const ItemsByName& inputs);

/// Reads a sample, in order of name, for each .npz file, each sub-folder of NAME.npy files and, if the model has one
/// input, each .npy file. Hidden entries and other files are skipped.
void for_each_sample(const std::filesystem::path& folder, const Signature& signature,
                     const std::function<void(Sample)>& visit);

}  // namespace fusewright
