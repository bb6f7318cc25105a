#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/constant.h"

namespace fusewright::onnx {

/// Bytes, and what keeps them alive.
struct Storage {
  std::string_view bytes;
  std::shared_ptr<const void> owner;
  const MappedFile* file = nullptr;

  static Storage of(std::string bytes);
  static Storage of(const std::shared_ptr<const MappedFile>& file) { return {file->bytes(), file, file.get()}; }
  Constant as_constant() const {
    return {Tensor(DType::UInt8, {std::ssize(bytes)}, const_cast<char*>(bytes.data()), owner), file};
  }
  Storage part(std::string_view inside) const { return {inside, owner, file}; }
};

/// Reads the `TensorProto`s of one model, mapping each file of external data once.
class TensorReader {
 public:
  /// `path` is where the model was read from, if it was read from a file.
  TensorReader(Storage model, std::optional<std::filesystem::path> path)
      : model_(std::move(model)), path_(std::move(path)) {}

  static std::string_view name(std::string_view tensor);
  /// `tensor` is part of the model's bytes.
  Constant read(std::string_view tensor);
  /// In order of first use.
  const std::vector<std::shared_ptr<const MappedFile>>& external_files() const { return external_in_order_; }

 private:
  Storage read_typed_elements(std::string_view tensor, DType type) const;
  Storage read_external_elements(std::string_view tensor, size_t expected_bytes);
  std::filesystem::path resolve(const std::string& location) const;

  Storage model_;
  std::optional<std::filesystem::path> path_;
  std::map<std::filesystem::path, std::shared_ptr<const MappedFile>> external_;
  std::vector<std::shared_ptr<const MappedFile>> external_in_order_;
};

}  // namespace fusewright::onnx
