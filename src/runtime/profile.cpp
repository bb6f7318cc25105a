#include "runtime/profile.h"

#include <algorithm>

namespace fusewright::runtime {

KernelProfile describe_kernels(const std::vector<const KernelOutline*>& kernels, std::span<const Buffer> buffers,
                               std::span<const std::string> origins, const SizeValues& sizes,
                               const std::function<bool(BufferId)>& in_memory) {
  KernelProfile profile;
  std::set<int> nodes;
  std::map<BufferId, int64_t> touched;
  for (const KernelOutline* const kernel : kernels) {
    profile.description += (profile.description.empty() ? "" : " | ") + kernel->describe(sizes);
    nodes.insert(kernel->origins.begin(), kernel->origins.end());
    kernel->for_each_use([&](const Use& use) {
      if (in_memory(use.buffer)) touched[use.buffer] += sizes(use.most_elements.value_or(buffers[use.buffer].elements));
    });
  }
  for (const int origin : nodes) {
    if (origin >= 0) profile.nodes.push_back(origins[origin]);
  }
  for (const auto& [id, elements] : touched) {
    const Buffer& buffer = buffers[id];
    (buffer.kind == Buffer::Kind::Constant ? profile.weight_bytes : profile.activation_bytes) +=
        static_cast<double>(std::min(buffer.bytes(sizes), elements * static_cast<int64_t>(size_of(buffer.type))));
  }
  return profile;
}

}  // namespace fusewright::runtime
