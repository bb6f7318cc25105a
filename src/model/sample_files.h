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

/// Adds each input that `feed` lacks and that has a NAME.npy in the folder. Throws `Error` if none has one.
void add_input_folder(const std::filesystem::path& folder, const Signature& signature, Feed& feed);

/// Reads a sample, in order of name, for each .npz file, each sub-folder of NAME.npy files and, if the model has one
/// input, each .npy file. Hidden entries and other files are skipped.
void for_each_sample(const std::filesystem::path& folder, const Signature& signature,
                     const std::function<void(Sample)>& visit);

}  // namespace fusewright
