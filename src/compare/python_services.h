#pragma once

#include <map>

#include "compare/commands.h"

namespace fusewright::compare {

/// A dataset of a PyTorch dump, with its attributes.
struct Dataset {
  std::string path;
  int64_t kind;
  int64_t device;
  int64_t type;
  Shape strides;
};

/// What only Python can do: run users' scripts, and use h5py and PyTorch. Each call throws `Error` if it fails.
class PythonServices {
 public:
  virtual ~PythonServices() = default;

  /// Gives the cell and the reason.
  virtual std::pair<std::string, std::string> run_metric(const fs::path& script, const Tensor& mine,
                                                         const Tensor& golden,
                                                         const std::map<std::string, std::string>& arguments) = 0;
  virtual Tensor run_converter(const fs::path& script, const Tensor& stored, const Shape& target,
                               std::optional<int64_t> groups) = 0;
  virtual void save_for_torch(const fs::path& path, const Tensor& tensor) = 0;
  virtual std::vector<Dataset> list_datasets(const fs::path& file) = 0;
  virtual Tensor read_dataset(const fs::path& file, const std::string& path) = 0;
};

/// The Python module calls this as it is imported.
void set_python_services(PythonServices& python);
/// Throws `Failure` outside Python.
PythonServices& python_services();

}  // namespace fusewright::compare
