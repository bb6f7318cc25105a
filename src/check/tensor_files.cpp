#include "check/tensor_files.h"

#include "base/numbers.h"
#include "check/borders.h"
#include "formats/npy.h"

namespace fusewright::checking {
namespace {

DType type_in_file(DType type) {
  if (type != DType::BFloat16 && (!is_storage_type(type) || is_complex(type))) return type;
  return is_float(type) ? DType::Float32 : DType::Int8;
}

}  // namespace

Names write_value(const std::filesystem::path& folder, const std::string& stem, const AnyValue& value) {
  Names files;
  for (const Tensor& tensor : tensors_of(value)) {
    files.push_back(std::holds_alternative<Tensor>(value) ? stem + ".npy"
                                                          : fmt::format("{}.{}.npy", stem, files.size()));
    const DType type = type_in_file(tensor.type());
    write_npy(folder / files.back(), type == tensor.type() ? tensor : converted(tensor, type));
  }
  return files;
}

}  // namespace fusewright::checking
