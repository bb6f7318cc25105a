#pragma once

#include <filesystem>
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

using ItemsByName = std::map<std::string, std::vector<Tensor>>;

/// Reads each input that has a NAME.npy in the folder, and each sequence that has NAME.0.npy, NAME.1.npy and so on.
/// Throws `Error` if there is none.
ItemsByName read_input_folder(const std::filesystem::path& folder, const Signature& signature);

/// Reads a sample, in order of name, for each .npz file, each sub-folder of NAME.npy files and, if the model has one
/// input, each .npy file. Hidden entries and other files are skipped.
void for_each_sample(const std::filesystem::path& folder, const Signature& signature,
                     const std::function<void(Sample)>& visit);

}  // namespace fusewright
