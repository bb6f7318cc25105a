#pragma once

#include "flow/clusters/cluster_forms.h"
#include "flow/clusters/lineup.h"
#include "flow/clusters/pipeline.h"

namespace fusewright::flow {

/// The buffers of a cluster's plans.
struct Border {
  Border(const StageGraph& graph, std::span<const int> input_variables, std::span<const int> output_variables);

  std::vector<SymbolicType> inputs;
  std::vector<SymbolicType> outputs;
};

/// Tensors that wrap a plan's buffers.
std::vector<Tensor> wrap(std::span<const TensorType> types, std::span<const void* const> addresses, Device device);

/// Has an engine that takes ONNX compile the form. Throws `Declined` if it will not.
std::unique_ptr<Executable> compile_onnx(const Candidate& candidate, const StageGraph& graph, const Cut& cut,
                                         const OnnxForm& form, const LayerPrecisions& precisions,
                                         const EngineSettings& settings);

}  // namespace fusewright::flow
