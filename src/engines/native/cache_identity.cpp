#include "engines/native/cache_identity.h"

#include <algorithm>

namespace fusewright::native {

std::string cache_identity(const Graph& graph, const std::string& machine) {
  constexpr size_t kSampledConstants = 16;
  constexpr size_t kSampledBytes = 64;
  std::string identity = machine + '\n';
  for (const Node& node : graph.nodes) identity += node.op;
  const size_t interval = graph.constants.size() / kSampledConstants + 1;
  for (size_t index = 0; const auto& [name, constant] : graph.constants) {
    const Tensor& tensor = constant.tensor;
    identity += std::to_string(tensor.bytes());
    if (index++ % interval != 0) continue;
    identity += std::string_view(static_cast<const char*>(tensor.data()), std::min(tensor.bytes(), kSampledBytes));
  }
  return identity;
}

}  // namespace fusewright::native
