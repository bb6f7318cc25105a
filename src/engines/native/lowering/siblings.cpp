#include "engines/native/lowering/siblings.h"

#include <algorithm>

#include "runtime/grouping.h"

namespace fusewright::native {
namespace {

/// Merging keeps results or operands alive across the groups that lie between.
constexpr int kFarthestSibling = 8;
/// The sums of so many products fit the registers.
constexpr int kMostProducts = 6;

class SiblingMerger {
 public:
  SiblingMerger(const StageGraph& graph, Trace& trace)
      : graph_(graph), trace_(trace), writers_(graph.buffers.size()), last_walks_(graph.buffers.size()) {}

  /// The items of `grouping_` are the given groups.
  std::vector<FusedGroup> run(std::vector<FusedGroup> groups) {
    for (int item = 0; item < std::ssize(groups); ++item) {
      const std::vector<const Access*> reads = reads_of(groups[item]);
      const bool is_loop = kernel_among(graph_, groups[item].stages) == nullptr;
      place(item, groups[item], reads, is_loop);
      for (const Access* read : reads) {
        grouping_.keep_latest(writers_[read->buffer]);
        if (is_loop && (is_whole(*read) || products_in(groups[item].stages) > 0))
          last_walks_[read->buffer] = {item, read};
      }
      for (const int index : groups[item].stages) writers_[graph_.stages[index].write.buffer].push_back(item);
    }
    groups.clear();
    for (const int group : grouping_.order()) groups.push_back(std::move(merged_[group]));
    return groups;
  }

 private:
  /// A loop's reading of a buffer, with another element at each index unless the loop sums products.
  struct Walk {
    int item;
    const Access* access = nullptr;
  };

  static bool is_whole(const Access& access) { return reach_of(access.layout) == count_of(access.layout); }

  int64_t products_in(std::span<const int> stages) const {
    return std::ranges::count_if(stages, [&](int index) {
      return graph_.stages[index].kind == Stage::Kind::Reduce && graph_.stages[index].reads.size() > 1;
    });
  }

  std::vector<const Access*> reads_of(const FusedGroup& group) const {
    std::vector<const Access*> reads;
    for (const int index : group.stages) {
      for (const Access& read : graph_.stages[index].reads) {
        if (read.buffer != kOffsetsBuffer) reads.push_back(&read);
      }
    }
    return reads;
  }

  void place(int item, const FusedGroup& group, std::span<const Access* const> reads, bool is_loop) {
    std::vector<int> sources;
    std::set<int> siblings;
    for (const Access* read : reads) {
      sources.insert(sources.end(), writers_[read->buffer].begin(), writers_[read->buffer].end());
      const Walk& walk = last_walks_[read->buffer];
      if (is_loop && walk.access != nullptr && *walk.access == *read && item - walk.item <= kFarthestSibling)
        siblings.insert(grouping_.group_of(walk.item));
    }
    const std::vector<int> producers = grouping_.groups_of(sources);
    for (const int sibling : siblings) {
      if (grouping_.can_join(sibling, producers) && try_merge(merged_[sibling], group)) {
        grouping_.join(sibling, item, producers);
        return;
      }
    }
    grouping_.start(item, producers);
    merged_.push_back(group);
  }

  bool try_merge(FusedGroup& first, const FusedGroup& second) {
    if (first.count != second.count || (first.reduction && second.reduction && first.reduction != second.reduction))
      return false;
    std::vector<int> stages;
    std::ranges::merge(first.stages, second.stages, std::back_inserter(stages));
    const int origin = graph_.stages[second.stages[0]].origin;
    if (!fit_one_loop(graph_, stages) || products_in(stages) > kMostProducts || !reads_in_step(second, first) ||
        !stays_wide(graph_, first.stages, stages) || !stays_wide(graph_, second.stages, stages) ||
        !trace_.allow_rewrite("merge-siblings", origin < 0 ? "" : graph_.origins[origin])) {
      return false;
    }
    first.stages = std::move(stages);
    if (!first.reduction) first.reduction = second.reduction;
    return true;
  }

  /// Whether all that the one reads from the other is the element just made, and no result of a reduction.
  bool reads_in_step(const FusedGroup& reader, const FusedGroup& writer) const {
    for (const int earlier : writer.stages) {
      const Access& write = graph_.stages[earlier].write;
      for (const int index : reader.stages) {
        const Stage& stage = graph_.stages[index];
        for (const Access& read : stage.reads) {
          if (read.buffer == write.buffer && (stage.is_indexed(read) || read != write || !is_whole(read))) return false;
        }
      }
    }
    return true;
  }

  const StageGraph& graph_;
  Trace& trace_;
  std::vector<std::vector<int>> writers_;  // By buffer.
  std::vector<Walk> last_walks_;           // By buffer.
  runtime::Grouping grouping_;
  std::vector<FusedGroup> merged_;  // By `grouping_`'s numbers.
};

}  // namespace

std::vector<FusedGroup> merge_siblings(const StageGraph& graph, std::vector<FusedGroup> groups, Trace& trace) {
  return SiblingMerger(graph, trace).run(std::move(groups));
}

}  // namespace fusewright::native
