#include "partition/partition.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <random>

namespace fusewright::partition {
namespace {

using testing::ElementsAre;

constexpr int kEngines = 3;

std::vector<std::vector<int>> members(std::span<const Node> nodes, Clustering first = {}) {
  std::vector<std::vector<int>> lists;
  for (const Cluster& cluster : partition(nodes, std::array{first, Clustering()})) lists.push_back(cluster.nodes);
  return lists;
}

std::vector<Node> random_graph(int count, std::mt19937& random) {
  const auto below = [&](int bound) { return static_cast<int>(random() % bound); };
  const int reach = 1 + below(count);
  const int support = 1 + below(10);
  std::vector<Node> nodes(count);
  for (int index = 0; index < count; ++index) {
    for (int edge = below(4); index > 0 && edge > 0; --edge)
      nodes[index].producers.push_back(index - 1 - below(std::min(index, reach)));
    for (int engine = 0; engine < kEngines; ++engine) {
      if (below(10) < support) nodes[index].engines.push_back(engine);
    }
    if (nodes[index].engines.empty()) nodes[index].engines = {below(kEngines)};
  }
  return nodes;
}

void expect_sound(std::span<const Node> nodes, std::span<const Clustering> limits) {
  std::vector<bool> has_run(nodes.size());
  for (const auto& [engine, cluster] : partition(nodes, limits)) {
    ASSERT_FALSE(cluster.empty());
    ASSERT_LE(std::ssize(cluster), limits[engine].max_iteration == 0 ? 1 : limits[engine].maximum_nodes);
    bool has_nowhere_else = false;
    for (const int index : cluster) {
      const Node& node = nodes[index];
      ASSERT_FALSE(has_run[index]);
      ASSERT_TRUE(std::ranges::all_of(node.producers, [&](int producer) -> bool { return has_run[producer]; }));
      has_run[index] = true;
      ASSERT_TRUE(std::ranges::binary_search(node.engines, engine));
      // Only a minimum makes an engine pass a node on.
      for (const int other : node.engines) ASSERT_TRUE(other >= engine || limits[other].minimum_nodes > 1);
      has_nowhere_else |= node.engines.back() == engine;
    }
    ASSERT_TRUE(std::ssize(cluster) >= limits[engine].minimum_nodes || has_nowhere_else);
  }
  ASSERT_EQ(std::ranges::count(has_run, false), 0);
}

TEST(Partition, RandomGraphsRunInOrderWithinTheLimits) {
  for (unsigned seed = 0; seed < 3000 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    std::array<Clustering, kEngines> limits;
    for (Clustering& own : limits) {
      if (random() % 3 == 0) own.minimum_nodes = 1 + random() % 4;
      if (random() % 3 == 0) own.maximum_nodes = own.minimum_nodes + random() % 6;
      own.max_iteration = static_cast<int>(random() % 6) - 1;
      own.ignore_pipeline = random() % 2 == 0;
    }
    expect_sound(random_graph(1 + static_cast<int>(random() % 60), random), limits);
  }
}

TEST(Partition, TakesAHundredThousandNodes) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): the same graph each time.
  const std::vector<Node> nodes = random_graph(100'000, random);
  expect_sound(nodes, std::vector<Clustering>(kEngines));
}

TEST(Partition, TakesAHundredThousandNodesInAPipeline) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): the same graph each time.
  const std::vector<Node> nodes = random_graph(100'000, random);
  expect_sound(nodes, std::vector<Clustering>(kEngines, {.max_iteration = -1, .ignore_pipeline = false}));
}

TEST(Partition, CrossedBranchesFormNoCycleTogether) {
  const std::vector<Node> nodes{{{}, {0}}, {{}, {0}}, {{0}, {1}}, {{1}, {1}}, {{0, 3}, {0}}, {{1, 2}, {0}}};
  EXPECT_THAT(members(nodes), ElementsAre(ElementsAre(0, 1), ElementsAre(2, 3), ElementsAre(4, 5)));
}

TEST(Partition, InterleavedChainsAreGathered) {
  const std::vector<Node> nodes{{{}, {0}}, {{}, {1}}, {{0}, {0}}, {{1}, {1}}, {{2}, {0}}, {{3, 4}, {0}}};
  EXPECT_THAT(members(nodes), ElementsAre(ElementsAre(1, 3), ElementsAre(0, 2, 4, 5)));
}

TEST(Partition, ASmallClusterJoinsTheNextEngine) {
  const std::vector<Node> nodes{{{}, {1}}, {{0}, {0, 1}}, {{1}, {1}}, {{2}, {0, 1}}, {{3}, {0, 1}}};
  EXPECT_THAT(members(nodes, {.minimum_nodes = 2}), ElementsAre(ElementsAre(0, 1, 2), ElementsAre(3, 4)));
}

TEST(Partition, APipelineDelaysNoConsumer) {
  const std::vector<Node> fork{{{}, {0}}, {{0}, {0}}, {{0}, {1}}};
  EXPECT_THAT(members(fork), ElementsAre(ElementsAre(0, 1), ElementsAre(2)));
  EXPECT_EQ(members(fork, {.ignore_pipeline = false}).size(), 3);

  const std::vector<Node> diamond{{{}, {0}}, {{0}, {0}}, {{0}, {0}}, {{1, 2}, {0}}};
  EXPECT_EQ(members(diamond, {.max_iteration = 1, .ignore_pipeline = false}).size(), 3);
  EXPECT_EQ(members(diamond, {.max_iteration = -1, .ignore_pipeline = false}).size(), 1);
}

}  // namespace
}  // namespace fusewright::partition
