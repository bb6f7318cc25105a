#include "runtime/chains.h"

#include <algorithm>

#include "runtime/grouping.h"

namespace fusewright::runtime {
namespace {

bool writes_by_rows(const Kernel& kernel, BufferId buffer) {
  return std::ranges::all_of(kernel.writes, [&](const Use& write) { return write.buffer != buffer || write.by_rows; });
}

}  // namespace

std::vector<Chain> form_chains(const KernelGraph& graph, const std::function<bool(const Kernel&)>& allow) {
  Grouping grouping;
  std::vector<std::vector<int>> writers(graph.buffers.size());
  for (int index = 0; index < std::ssize(graph.kernels); ++index) {
    const Kernel& kernel = *graph.kernels[index];
    std::vector<int> sources;
    std::set<int> read_across_rows;
    for (const Use& read : kernel.reads) {
      for (const int index_of_writer : writers[read.buffer]) {
        const Kernel& writer = *graph.kernels[index_of_writer];
        sources.push_back(index_of_writer);
        if (!read.by_rows || !writes_by_rows(writer, read.buffer) || writer.rows != kernel.rows) {
          read_across_rows.insert(grouping.group_of(index_of_writer));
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
    for (const Use& read : kernel.reads) grouping.keep_latest(writers[read.buffer]);
    for (const Use& write : kernel.writes) writers[write.buffer].push_back(index);
  }

  std::vector<Chain> chains;
  for (const int group : grouping.order()) {
    Chain& chain = chains.emplace_back();
    for (const int index : grouping.items(group)) chain.push_back(graph.kernels[index].get());
  }
  return chains;
}

}  // namespace fusewright::runtime
