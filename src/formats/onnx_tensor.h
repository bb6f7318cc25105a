#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "formats/onnx.h"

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
  /// For a model that was read from the file `path`.
  TensorReader(Storage model, std::filesystem::path path) : content_{std::move(model)}, path_(std::move(path)) {}
  /// For a model in memory.
  TensorReader(Storage model, ExternalData external);

  std::string_view model() const { return content_.front().bytes; }
  static std::string_view name(std::string_view tensor);
  /// `tensor` is part of the model's bytes.
  Constant read(std::string_view tensor);
  /// The same for a `SparseTensorProto`, which is made dense.
  static std::string_view sparse_name(std::string_view sparse);
  Constant read_sparse(std::string_view sparse);
  /// Sets the graph's `files`, `content` and `external_locations`, once every tensor is read.
  void record_content(Graph& graph) const;

 private:
  Storage read_typed_elements(std::string_view tensor, DType type) const;
  Storage read_external_elements(std::string_view tensor, size_t expected_bytes);
  const Storage& external_file(const std::string& location);
  std::filesystem::path resolve(const std::string& location) const;

  std::vector<Storage> content_;  // The model, and then its external data in order of first use.
  std::optional<std::filesystem::path> path_;
  // Both give indices into `content_`.
  std::map<std::string, size_t> locations_;
  std::map<std::filesystem::path, size_t> mapped_;
  size_t densified_bytes_ = 0;
};

}  // namespace fusewright::onnx
