#include "runtime/chains.h"

#include <algorithm>

#include "runtime/grouping.h"

namespace fusewright::runtime {
namespace {

/// A kernel that writes a buffer.
struct Writer {
  int kernel;
  bool by_rows;
};

}  // namespace

std::vector<Chain> form_chains(const KernelGraph& graph, const std::function<bool(const Kernel&)>& allow) {
  Grouping grouping;
  std::vector<std::vector<Writer>> writers(graph.buffers.size());
  for (int index = 0; index < std::ssize(graph.kernels); ++index) {
    const Kernel& kernel = *graph.kernels[index];
    std::vector<int> sources;
    std::set<int> read_across_rows;
    for (const Use& read : kernel.reads) {
      for (const Writer& writer : writers[read.buffer]) {
        sources.push_back(writer.kernel);
        if (!read.by_rows || !writer.by_rows || graph.kernels[writer.kernel]->rows != kernel.rows) {
          read_across_rows.insert(grouping.group_of(writer.kernel));
        }
      }
    }
    const std::vector<int> producers = grouping.groups_of(sources);
    const auto chain = std::ranges::find_if(
        producers, [&](int group) { return !read_across_rows.contains(group) && grouping.can_join(group, producers); });
    if (chain != producers.end() && allow(kernel)) {
      grouping.join(*chain, index, producers);
    } else {
      grouping.start(index, producers);
    }
    for (const Use& write : kernel.writes) writers[write.buffer].push_back({index, write.by_rows});
  }

  std::vector<Chain> chains;
  for (const int group : grouping.order()) {
    Chain& chain = chains.emplace_back();
    for (const int index : grouping.items(group)) chain.push_back(graph.kernels[index].get());
  }
  return chains;
}

}  // namespace fusewright::runtime
