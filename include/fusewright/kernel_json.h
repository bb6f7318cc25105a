#pragma once

// Describes nodes and fused kernels in the kernel JSON of MindSpore AKG. See docs/kernel-json.md.

#include "fusewright/fusewright.h"

namespace fusewright {

/// The options of MindSpore's writer, under their own names.
struct KernelJsonOptions {
  /// Gives tensors their logical shapes and `DefaultFormat`, rather than the order of axes that they are stored in.
  bool is_before_select_kernel = false;
  /// Gives each operator a `ptr_address`, which stands for its node.
  bool save_ptr_address = false;
  /// Names the ports of a single operator `input_0` and so on, as those of a composite always are.
  bool extract_opinfo_from_anfnode = false;
  /// Writes `target_info`: the GPU's capability, or the CPU's instruction set.
  bool get_compute_capability = false;

  /// One of the above. Throws `Error` for any other name.
  bool& named(std::string_view name);
};

/// An input or output of a kernel.
struct KernelArgument {
  std::string tensor_name;
  /// The model's names for the value. One that lies inside a node has a made-up name, such as "%0.17", which is the
  /// same for all kernels that are described together. A constant may have none, and a copy for a kernel's own use has
  /// none.
  std::vector<std::string> values;
  DType type;
  Shape shape;
  /// The value's axis that each of the tensor's is. It is empty for a scalar, whose `shape` is [1].
  std::vector<int> axes;
  int64_t bytes;
  /// For an input that the model fixes. The elements are read-only, and may be unaligned.
  std::optional<Tensor> constant;
};

struct KernelDescription {
  /// With its hash, such as "Fused_Add_Maximum_fusion_123". It and `json` are empty if there is a `refusal`.
  std::string name;
  std::string json;
  /// In the order of `input_desc` and `output_desc`.
  std::vector<KernelArgument> inputs;
  std::vector<KernelArgument> outputs;
  /// For each operator of `op_desc`, the label of the node that it comes from, such as "MatMul 'fc1'".
  std::vector<std::string> nodes;
  /// The same by `ptr_address`, if those are saved.
  std::map<std::string, std::string> nodes_by_address;

  // Only from `describe_kernels`:
  std::string launch;  ///< As `explain` lists it.
  /// Whether all that it does is bring a layer's operand or result into or out of a form that the format lacks, such as
  /// scaled rows. It is then written as a copy of that value.
  bool only_recodes = false;
  std::string refusal;  ///< Why it is not described.
};

/// Describes some nodes as one kernel, for the shapes in `feed`; an input that is missing there is seeded random data.
/// A node is given by its name, its label or one of its outputs. Throws `Error` for one that is not in the main graph,
/// and `Unsupported` if the format cannot express it.
KernelDescription describe_nodes(const Model& model, const std::vector<std::string>& nodes, const Feed& feed = {},
                                 const KernelJsonOptions& options = {});

/// Describes each kernel that the model runs on these inputs, in the order of `explain`.
std::vector<KernelDescription> describe_kernels(const Model& model, const Feed& feed = {},
                                                const KernelJsonOptions& options = {});

}  // namespace fusewright
