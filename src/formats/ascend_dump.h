#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "fusewright/error.h"
#include "fusewright/tensor.h"

/// The files in which Huawei's Ascend devices dump the tensors of one op.
namespace fusewright::ascend {

/// A tensor as the file describes it. Nothing but the extent of `payload` has been checked.
struct TensorRecord {
  int64_t type = 0;  ///< By the numbering of the protobuf form, also for a nano dump.
  int64_t layout = 0;
  int64_t groups = 0;
  uint64_t address = 0;
  Shape shape;
  Shape original_shape;
  std::string_view payload;
  std::shared_ptr<const void> owner;  ///< Of the payload.
};

struct Dump {
  std::string op_name;
  std::vector<TensorRecord> inputs;
  std::vector<TensorRecord> outputs;
  std::vector<TensorRecord> buffers;
  std::vector<TensorRecord> workspaces;
  std::string first_attribute;
};

/// The sizes in a nano dump do not add up to the file's.
class SizesDisagree : public Error {
 public:
  using Error::Error;
};

/// Maps a dump of version 1 or 2, or a nano dump. Throws `Error`, naming the file, if it is damaged.
Dump read_dump(const std::filesystem::path& path, int version);

}  // namespace fusewright::ascend
