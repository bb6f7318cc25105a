#include "engines/native/lowering/fuse.h"

#include <algorithm>
#include <ranges>

#include "runtime/grouping.h"

namespace fusewright::native {
namespace {

using Kind = Stage::Kind;

/// Bounds the code of one loop, and the time to check a fusion.
constexpr int kMaxOperations = 64;
/// With the casts, of which float16 has two for each operation.
constexpr int kMaxStages = 3 * kMaxOperations;
/// A run of lanes this long has little overhead.
constexpr int64_t kWideRun = 64;
/// A value that goes into many concatenations would otherwise keep all of them alive from the start.
constexpr int kMaxCopies = 2;

/// Rewrites a layout over a reduction's results as one over its whole index.
std::optional<Layout> lift(Layout layout, const Layout& reduction) {
  Layout lifted;
  for (const Run& run : std::views::reverse(reduction)) {
    const std::optional<Layout> part = run.stride == 0 ? Layout{run} : take_inner(layout, run.extent);
    if (!part) return std::nullopt;
    lifted.insert(lifted.begin(), part->begin(), part->end());
  }
  return coalesce(lifted);
}

class Fuser {
 public:
  Fuser(StageGraph& graph, const Backend& backend, Trace& trace)
      : graph_(graph),
        backend_(backend),
        trace_(trace),
        writers_(graph.buffers.size()),
        readers_(graph.buffers.size()) {
    for (int index = 0; index < std::ssize(graph.stages); ++index) {
      for (const Access& read : graph.stages[index].reads) {
        if (read.buffer != kOffsetsBuffer) readers_[read.buffer].push_back(index);
      }
    }
  }

  std::vector<FusedGroup> run() {
    for (int index = 0; index < std::ssize(graph_.stages); ++index) {
      place(index);
      for (const Access& read : graph_.stages[index].reads) {
        if (read.buffer != kOffsetsBuffer) grouping_.keep_latest(writers_[read.buffer]);
      }
      writers_[graph_.stages[index].write.buffer].push_back(index);
    }
    std::vector<FusedGroup> ordered;
    for (const int group : grouping_.order()) {
      ordered.push_back(groups_[group]);
      ordered.back().stages = grouping_.items(group);
    }
    return ordered;
  }

 private:
  void place(int index) {
    const Stage& stage = graph_.stages[index];
    std::vector<int> sources;
    for (const Access& read : stage.reads) {
      if (read.buffer != kOffsetsBuffer)
        sources.insert(sources.end(), writers_[read.buffer].begin(), writers_[read.buffer].end());
    }
    std::vector<int> producers = grouping_.groups_of(sources);
    if (stage.kind != Kind::Tiles && stage.kind != Kind::Opaque) {
      // A kernel's epilogue is the cheapest place, and plain loops can follow the stage into it.
      std::ranges::stable_partition(producers, [&](int group) { return !is_plain(group); });
      for (const int group : producers) {
        if (!grouping_.can_join(group, producers) || is_better_late(index, group) || !try_join(group, index)) continue;
        absorb_plain_producers(group, index, producers);
        grouping_.join(group, index, producers);
        return;
      }
    }
    grouping_.start(index, producers);
    groups_.push_back({{}, stage.count, stage.kind == Kind::Reduce ? std::optional(stage.write.layout) : std::nullopt});
  }

  bool is_plain(int group) const {
    return !groups_[group].reduction && kernel_among(graph_, grouping_.items(group)) == nullptr;
  }

  /// Whether what the stage reads is stored in any case, and joining the group would only store its result as well.
  bool is_better_late(int index, int group) const {
    const Stage& stage = graph_.stages[index];
    if (stage.kind != Kind::Map || grouping_.is_unread(group)) return false;
    const bool widens_codes = stage.op == prim::ScalarOp::Cast && size_of(graph_.type_of(stage.reads[0].buffer)) == 1 &&
                              size_of(graph_.type_of(stage.write.buffer)) > 1;
    return widens_codes || (is_only_summed_apart(stage, group) && reads_only_stored(index, group));
  }

  /// Whether its one reader is a reduction that the group's kernel cannot take, as one down the columns is.
  bool is_only_summed_apart(const Stage& stage, int group) const {
    const Stage* const kernel = kernel_among(graph_, grouping_.items(group));
    const std::vector<int>& readers = readers_[stage.write.buffer];
    if (kernel == nullptr || readers.size() != 1) return false;
    const Stage& reader = graph_.stages[readers[0]];
    return reader.kind == Kind::Reduce && !reader.write.layout.empty() &&
           reader.write.layout.back() != Run{kernel->columns, 0};
  }

  /// Whether another group has already read all that the stage takes from this one.
  bool reads_only_stored(int index, int group) const {
    const auto is_inside = [&](int stage) { return grouping_.group_of(stage) == group; };
    return std::ranges::all_of(graph_.stages[index].reads, [&](const Access& read) {
      return read.buffer == kOffsetsBuffer || std::ranges::none_of(writers_[read.buffer], is_inside) ||
             std::ranges::any_of(readers_[read.buffer],
                                 [&](int reader) { return reader < index && !is_inside(reader); });
    });
  }

  /// Leaves the stage lifted and the group updated if it succeeds.
  bool try_join(int group, int index) {
    Stage& stage = graph_.stages[index];
    FusedGroup joined = groups_[group];
    const std::vector<Access> reads = stage.reads;
    const Access write = stage.write;
    std::vector<int> stages = grouping_.items(group);
    stages.push_back(index);
    if (!needs_unwanted_pass(stage, group) && adopt_index(stage, joined) && reads_in_step(stage, group) &&
        can_share_loop(stages, joined) && (stage.kind != Kind::Copy || is_cheap_store(stage, stages)) && allow(stage)) {
      groups_[group] = joined;
      return true;
    }
    stage.reads = reads;
    stage.write = write;
    return false;
  }

  /// Whether the stage walks all of the group's index with the results of its reductions, against the backend's wish.
  bool needs_unwanted_pass(const Stage& stage, int group) const {
    const std::optional<Layout>& reduction = groups_[group].reduction;
    return reduction && stage.count == groups_[group].count && !backend_.stitches(*reduction) &&
           std::ranges::count(stage.reads, *reduction, &Access::layout) > 0;
  }

  static bool adopt_index(Stage& stage, FusedGroup& group) {
    if (stage.kind == Kind::Reduce) {
      if (!group.reduction) group.reduction = stage.write.layout;
      return stage.count == group.count && group.reduction == stage.write.layout;
    }
    if (stage.count == group.count) return true;
    if (!group.reduction || stage.count != span_of(*group.reduction) + 1) return false;
    const auto lift_access = [&](Access& access) {
      const std::optional<Layout> lifted = lift(access.layout, *group.reduction);
      if (lifted) access.layout = *lifted;
      return lifted.has_value();
    };
    return std::ranges::all_of(stage.reads, lift_access) && lift_access(stage.write);
  }

  /// Whether all that the stage reads from the group is the element just made.
  bool reads_in_step(const Stage& stage, int group) const {
    for (const Access& read : stage.reads) {
      if (read.buffer == kOffsetsBuffer) continue;
      for (const int writer : writers_[read.buffer]) {
        if (grouping_.group_of(writer) == group && (stage.is_indexed(read) || read != graph_.stages[writer].write))
          return false;
      }
    }
    return true;
  }

  bool can_share_loop(std::span<const int> stages, const FusedGroup& group) const {
    const Stage* const kernel = kernel_among(graph_, stages);
    if (!fit_one_loop(graph_, stages) || (kernel != nullptr && kernel->kind == Kind::Opaque)) return false;
    if (kernel == nullptr || !group.reduction) return loop_axes(graph_, stages, kernel).has_value();
    // The kernel will store its plain result, and one loop will do the rest, row by row.
    return group.reduction->back() == Run{kernel->columns, 0} && loop_axes(graph_, stages, nullptr);
  }

  bool is_cheap_store(const Stage& copy, std::span<const int> stages) const {
    const auto copies = std::ranges::count(stages, Kind::Copy, [&](int index) { return graph_.stages[index].kind; });
    return copies <= kMaxCopies && (backend_.walks_crosswise() || copy.write.layout.empty() ||
                                    copy.write.layout.back().stride == 1 || copy.write.layout.back().stride == 0);
  }

  void absorb_plain_producers(int group, int index, std::vector<int>& producers) {
    const Stage& stage = graph_.stages[index];
    for (const int other : std::vector(producers)) {
      if (other == group || !grouping_.is_unread(group) || !grouping_.is_unread(other) || !is_plain(other) ||
          groups_[other].count != groups_[group].count || !reads_in_step(stage, other)) {
        continue;
      }
      std::vector<int> stages = grouping_.items(group);
      stages.insert(stages.end(), grouping_.items(other).begin(), grouping_.items(other).end());
      stages.push_back(index);
      if (!can_share_loop(stages, groups_[group]) || !allow(stage)) continue;
      grouping_.absorb(group, other);
      std::erase(producers, other);
    }
  }

  bool allow(const Stage& stage) {
    return trace_.allow_rewrite("fuse", stage.origin < 0 ? "" : graph_.origins[stage.origin]);
  }

  StageGraph& graph_;
  const Backend& backend_;
  Trace& trace_;
  std::vector<std::vector<int>> writers_;  // By buffer.
  std::vector<std::vector<int>> readers_;  // By buffer, with the stages that are still to be placed.
  runtime::Grouping grouping_;
  std::vector<FusedGroup> groups_;  // By `grouping_`'s numbers, without their stages.
};

}  // namespace

std::vector<FusedGroup> fuse(StageGraph& graph, const Backend& backend, Trace& trace) {
  return Fuser(graph, backend, trace).run();
}

const Stage* kernel_among(const StageGraph& graph, std::span<const int> stages) {
  const auto found = std::ranges::find_if(stages, [&](int index) { return graph.stages[index].kind >= Kind::Tiles; });
  return found == stages.end() ? nullptr : &graph.stages[*found];
}

bool fit_one_loop(const StageGraph& graph, std::span<const int> stages) {
  const auto casts = std::ranges::count_if(stages, [&](int index) {
    return graph.stages[index].kind == Kind::Map && graph.stages[index].op == prim::ScalarOp::Cast;
  });
  return std::ssize(stages) <= std::min<int64_t>(kMaxOperations + casts, kMaxStages);
}

bool stays_wide(const StageGraph& graph, std::span<const int> stages, std::span<const int> joined) {
  const Dims before = loop_axes(graph, stages, nullptr).value();
  const std::optional<Dims> after = loop_axes(graph, joined, nullptr);
  if (!after) return false;
  return before.empty() || after->back() == before.back() || after->back().hint() >= kWideRun;
}

std::optional<Dims> loop_axes(const StageGraph& graph, std::span<const int> stages, const Stage* epilogue_of) {
  std::vector<Layout> layouts;
  const auto add = [&](const Layout& layout) {
    if (std::ranges::find(layouts, layout) == layouts.end()) layouts.push_back(layout);
  };
  for (const int index : stages) {
    const Stage& stage = graph.stages[index];
    add(stage.write.layout);
    if (stage.kind == Kind::Tiles) continue;
    for (const Access& read : stage.reads) add(read.layout);
  }
  if (epilogue_of == nullptr || epilogue_of->columns == 1) return common_axes(layouts);
  add(coalesce({{exact_div(epilogue_of->count, epilogue_of->columns).value(), 0}, {epilogue_of->columns, 1}}));
  std::optional<Dims> axes = common_axes(layouts);
  return axes && axes->back() == epilogue_of->columns ? axes : std::nullopt;
}

}  // namespace fusewright::native
