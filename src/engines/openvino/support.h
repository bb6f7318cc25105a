#pragma once

#include "fusewright/extension.h"

/// What OpenVINO's CPU plug-in gets right.
namespace fusewright::openvino {

/// Why it must not have the node; nothing if it may.
std::optional<std::string> refusal(const NodeInfo& node);

/// In its fused loops, without AVX-512, IsNaN and IsInf overwrite their operand, which its other readers then get
/// wrong.
bool may_fuse_loops(std::span<const NodeInfo> nodes);

/// It holds wide integers in 32 bits, and compares them as floats. Throws `Declined` for one that this would change.
void require_exact_integers(const Tensor& input, std::string_view name);

}  // namespace fusewright::openvino
