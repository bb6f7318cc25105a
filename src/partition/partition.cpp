#include "partition/partition.h"

#include <algorithm>
#include <array>
#include <queue>
#include <set>
#include <utility>

// The clusters are always kept in an order in which they can run, and only merges that keep such an order are made.
// So no cycle can arise, and none is searched for.

namespace fusewright::partition {
namespace {

/// The engine of a cluster of one node that has none yet.
constexpr int kUnplaced = -1;

using Clusters = std::vector<Cluster>;

/// Calls `visit(producer, consumer)` for each edge between two clusters.
template <class Visit>
void for_each_border(std::span<const Node> nodes, const Clusters& clusters, const Visit& visit) {
  std::vector<int> cluster_of(nodes.size());
  for (int cluster = 0; cluster < std::ssize(clusters); ++cluster) {
    for (const int node : clusters[cluster].nodes) cluster_of[node] = cluster;
  }
  for (size_t node = 0; node < nodes.size(); ++node) {
    for (const int producer : nodes[node].producers) {
      if (cluster_of[producer] != cluster_of[node]) visit(cluster_of[producer], cluster_of[node]);
    }
  }
}

/// Reorders them so that the engine's lie in as few runs as possible: it changes sides only when it must.
Clusters in_runs(std::span<const Node> nodes, Clusters clusters, int engine) {
  std::vector<std::vector<int>> consumers(clusters.size());
  std::vector<int> waits_for(clusters.size());
  for_each_border(nodes, clusters, [&](int producer, int consumer) {
    consumers[producer].push_back(consumer);
    ++waits_for[consumer];
  });
  std::array<std::priority_queue<int, std::vector<int>, std::greater<>>, 2> ready;
  const auto offer = [&](int cluster) {
    if (waits_for[cluster] == 0) ready[clusters[cluster].engine == engine ? 1 : 0].push(cluster);
  };
  for (int cluster = 0; cluster < std::ssize(clusters); ++cluster) offer(cluster);

  Clusters ordered;
  ordered.reserve(clusters.size());
  for (size_t side = 0; ordered.size() < clusters.size();) {
    if (ready[side].empty()) side = 1 - side;
    const int next = ready[side].top();
    ready[side].pop();
    ordered.push_back(std::move(clusters[next]));
    for (const int consumer : consumers[next]) {
      --waits_for[consumer];
      offer(consumer);
    }
  }
  return ordered;
}

bool fit_together(const Cluster& first, const Cluster& second, int engine, const Clustering& limits) {
  return first.engine == engine && second.engine == engine &&
         std::ssize(first.nodes) + std::ssize(second.nodes) <= limits.maximum_nodes;
}

/// Leaves `from` empty.
void move_nodes(Cluster& from, Cluster& to) {
  if (from.nodes.size() > to.nodes.size()) std::swap(from.nodes, to.nodes);
  to.nodes.insert(to.nodes.end(), from.nodes.begin(), from.nodes.end());
  from.nodes.clear();
}

void merge_neighbours(Clusters& clusters, int engine, const Clustering& limits) {
  for (size_t open = 0, next = 1; next < clusters.size(); ++next) {
    if (fit_together(clusters[open], clusters[next], engine, limits)) {
      move_nodes(clusters[next], clusters[open]);
    } else {
      open = next;
    }
  }
}

/// Merges clusters into their last producer, whose place suits both, where no other consumer of that is delayed.
class PipelineMerger {
 public:
  PipelineMerger(std::span<const Node> nodes, Clusters& clusters)
      : clusters_(clusters), producers_(clusters.size()), consumers_(clusters.size()) {
    for_each_border(nodes, clusters, [this](int producer, int consumer) { connect(producer, consumer); });
  }

  /// One round. False if it merged nothing.
  bool merge(int engine, const Clustering& limits) {
    bool merged = false;
    for (int cluster = 0; cluster < std::ssize(clusters_); ++cluster) {
      if (producers_[cluster].empty()) continue;
      const int last = *producers_[cluster].rbegin();
      const auto waits_anyway = [&](int other) { return other == cluster || consumers_[cluster].contains(other); };
      if (!fit_together(clusters_[last], clusters_[cluster], engine, limits) ||
          !std::ranges::all_of(consumers_[last], waits_anyway))
        continue;
      absorb(cluster, last);
      merged = true;
    }
    return merged;
  }

 private:
  void connect(int producer, int consumer) {
    if (producer == consumer) return;
    consumers_[producer].insert(consumer);
    producers_[consumer].insert(producer);
  }

  void absorb(int from, int to) {
    move_nodes(clusters_[from], clusters_[to]);
    for (const int producer : std::exchange(producers_[from], {})) {
      consumers_[producer].erase(from);
      connect(producer, to);
    }
    for (const int consumer : std::exchange(consumers_[from], {})) {
      producers_[consumer].erase(from);
      connect(to, consumer);
    }
  }

  Clusters& clusters_;
  std::vector<std::set<int>> producers_;
  std::vector<std::set<int>> consumers_;
};

void merge(std::span<const Node> nodes, Clusters& clusters, int engine, const Clustering& limits) {
  if (limits.max_iteration == 0) return;
  if (limits.ignore_pipeline) {
    merge_neighbours(clusters, engine, limits);
    return;
  }
  PipelineMerger merger(nodes, clusters);
  int64_t rounds = 0;
  while (rounds != limits.max_iteration && merger.merge(engine, limits)) ++rounds;
}

/// Drops the clusters that were merged away, and dissolves the engine's that are too small.
Clusters settle(std::span<const Node> nodes, Clusters clusters, int engine, const Clustering& limits) {
  const auto has_later_engine = [&](int node) { return nodes[node].engines.back() > engine; };
  Clusters settled;
  for (Cluster& cluster : clusters) {
    if (cluster.engine == engine) std::ranges::sort(cluster.nodes);
    if (cluster.engine == engine && std::ssize(cluster.nodes) < limits.minimum_nodes &&
        std::ranges::all_of(cluster.nodes, has_later_engine)) {
      for (const int node : cluster.nodes) settled.push_back({kUnplaced, {node}});
    } else if (!cluster.nodes.empty()) {
      settled.push_back(std::move(cluster));
    }
  }
  return settled;
}

}  // namespace

std::vector<Cluster> partition(std::span<const Node> nodes, std::span<const Clustering> limits) {
  Clusters clusters;
  clusters.reserve(nodes.size());
  for (int node = 0; node < std::ssize(nodes); ++node) clusters.push_back({kUnplaced, {node}});
  for (int engine = 0; engine < std::ssize(limits); ++engine) {
    for (Cluster& cluster : clusters) {
      if (cluster.engine == kUnplaced && std::ranges::binary_search(nodes[cluster.nodes[0]].engines, engine))
        cluster.engine = engine;
    }
    clusters = in_runs(nodes, std::move(clusters), engine);
    merge(nodes, clusters, engine, limits[engine]);
    clusters = settle(nodes, std::move(clusters), engine, limits[engine]);
  }
  return clusters;
}

}  // namespace fusewright::partition
