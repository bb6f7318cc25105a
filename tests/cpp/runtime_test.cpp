#include <gmock/gmock.h>

#include <algorithm>
#include <array>
#include <random>

#include "base/numbers.h"
#include "runtime/grouping.h"
#include "runtime/heap.h"
#include "runtime/packing.h"

namespace fusewright::runtime {
namespace {

using testing::ElementsAre;

void expect_live_buffers_apart_and_aligned(int64_t (*pack)(std::span<Lifetime>)) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): the same case on every run.
  std::vector<Lifetime> lifetimes(300);
  for (Lifetime& lifetime : lifetimes) {
    const auto first = static_cast<int>(random() % 100);
    lifetime = {static_cast<int64_t>(1 + random() % 5000), first, first + static_cast<int>(random() % 12)};
  }
  const int64_t total = pack(lifetimes);
  for (const Lifetime& a : lifetimes) {
    EXPECT_EQ(a.offset % kCacheLine, 0);
    EXPECT_LE(a.offset + a.bytes, total);
    const auto overlaps = [&](const Lifetime& b) {
      return a.first <= b.last && b.first <= a.last && a.offset < b.offset + b.bytes && b.offset < a.offset + a.bytes;
    };
    EXPECT_EQ(std::ranges::count_if(lifetimes, overlaps), 1);
  }
}

TEST(Packing, KeepsLiveBuffersApartAndAligned) {
  expect_live_buffers_apart_and_aligned(pack_lifetimes);
  expect_live_buffers_apart_and_aligned(pack_for_threads);
}

TEST(Packing, CentresBuffersForThreadsUnlessThatWastesRoom) {
  std::array<Lifetime, 2> nested{{{1024, 0, 0}, {256, 1, 1}}};
  EXPECT_EQ(pack_for_threads(nested), 1024);
  EXPECT_EQ(nested[1].offset, 384);

  constexpr int64_t kLarge = 64 << 20;
  std::array<Lifetime, 3> wasteful{{{2 * kLarge, 0, 0}, {kLarge, 1, 1}, {kLarge, 1, 1}}};
  EXPECT_EQ(pack_for_threads(wasteful), 2 * kLarge);
}

TEST(Packing, APipelineNeedsTwoBuffers) {
  std::vector<Lifetime> lifetimes(50);
  for (int step = 0; step < std::ssize(lifetimes); ++step) lifetimes[step] = {1024, step, step + 1};
  EXPECT_EQ(pack_lifetimes(lifetimes), 2048);
}

TEST(Packing, MergesFreedNeighboursAndGrowsTheLastGap) {
  std::array<Lifetime, 4> lifetimes{{{256, 0, 0}, {256, 0, 1}, {256, 0, 0}, {1024, 2, 2}}};
  EXPECT_EQ(pack_lifetimes(lifetimes), 1024);
}

TEST(Grouping, RefusesAJoinThatWouldCloseACycle) {
  Grouping grouping;
  const int first = grouping.start(0, {});
  const int second = grouping.start(1, std::array{first});
  const std::vector<int> producers = grouping.groups_of(std::array{0, 1, 0});
  EXPECT_THAT(producers, ElementsAre(second, first));
  EXPECT_FALSE(grouping.can_join(first, producers));
  EXPECT_TRUE(grouping.can_join(second, producers));
}

TEST(Grouping, RunsEveryItemAfterItsProducers) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): the same case on every run.
  Grouping grouping;
  std::vector<std::vector<int>> sources(500);
  for (int item = 0; item < std::ssize(sources); ++item) {
    sources[item].resize(item == 0 ? 0 : random() % 4);
    for (int& source : sources[item]) source = item - 1 - static_cast<int>(random() % std::min(item, 9));
    std::vector<int> producers = grouping.groups_of(sources[item]);
    const int group = producers.empty() ? -1 : producers[random() % producers.size()];
    if (group < 0 || !grouping.can_join(group, producers)) {
      grouping.start(item, producers);
      continue;
    }
    if (const int other = producers[0]; other != group && grouping.is_unread(group) && grouping.is_unread(other)) {
      grouping.absorb(group, other);
      std::erase(producers, other);
    }
    grouping.join(group, item, producers);
  }
  std::vector<bool> done(sources.size());
  for (const int group : grouping.order()) {
    for (const int item : grouping.items(group)) {
      for (const int source : sources[item]) EXPECT_TRUE(done[source]) << item << " reads " << source;
      done[item] = true;
    }
  }
  EXPECT_EQ(std::ranges::count(done, false), 0);
}

TEST(Heap, ForgetsFreePagesWhenItGrowsAndKeepsThoseInUse) {
  constexpr int64_t kBytes = 8 << 20;
  const auto heap = std::make_shared<Heap>();
  const std::shared_ptr<std::byte> kept = heap->allocate(kBytes);
  std::fill_n(kept.get(), kBytes, std::byte{1});
  std::fill_n(heap->allocate(kBytes).get(), kBytes, std::byte{1});
  EXPECT_EQ(heap->allocate(kBytes).get()[kBytes / 2], std::byte{1});
  heap->allocate(int64_t{2} << 30);
  EXPECT_EQ(heap->allocate(kBytes).get()[kBytes / 2], std::byte{0});
  EXPECT_EQ(std::count(kept.get(), kept.get() + kBytes, std::byte{1}), kBytes);
}

}  // namespace
}  // namespace fusewright::runtime
