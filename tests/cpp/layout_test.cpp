#include "engines/native/loops/layout.h"

#include <gtest/gtest.h>

#include <array>

namespace fusewright::native {
namespace {

TEST(Layout, CoalescesOnlyWhatHoldsForAllSizes) {
  SizeContext context;
  const Dim n = context.symbol("n", 4);
  const Dim one = context.symbol("one", 1);
  EXPECT_EQ(coalesce({{3, n}, {1, 99}, {n, 1}}), (Layout{{3 * n, 1}}));
  EXPECT_EQ(coalesce({{3, 4}, {n, 1}}), (Layout{{3, 4}, {n, 1}}));
  EXPECT_EQ(coalesce({{one, 9}, {4, 1}}), (Layout{{one, 9}, {4, 1}}));
}

TEST(Layout, TakeInnerSplitsARun) {
  Layout layout{{6, 10}, {4, 1}};
  EXPECT_EQ(take_inner(layout, 8), (Layout{{2, 10}, {4, 1}}));
  EXPECT_EQ(layout, (Layout{{3, 20}}));
  EXPECT_EQ(take_inner(layout, 2), std::nullopt);
}

TEST(Layout, CommonAxesRefineEveryLayout) {
  const Layout bias{{6, 0}, {4, 1}};
  const Layout rows{{2, 100}, {12, 1}};
  const Dims axes{2, 3, 4};
  EXPECT_EQ(common_axes({bias, rows}), axes);
  EXPECT_EQ(strides_on(rows, axes), (Dims{100, 4, 1}));
  EXPECT_EQ(common_axes({bias, {{4, 0}, {6, 1}}}), std::nullopt);
}

TEST(Layout, AUseIsByRowsOnlyIfNoRowLeavesItsPart) {
  SizeContext context;
  const Dim n = context.symbol("n", 5);
  const std::array buffers{runtime::Buffer{runtime::Buffer::Kind::Temporary, DType::Float32, n * 8}};
  const auto by_rows = [&](const Access& rows, const Layout& within) { return use_of(rows, within, buffers).by_rows; };
  EXPECT_TRUE(by_rows({0, 2, {{n, 8}}}, {{6, 1}}));
  EXPECT_FALSE(by_rows({0, 3, {{n, 8}}}, {{6, 1}}));
  EXPECT_FALSE(by_rows({0, 0, {{n - 1, 8}}}, {{8, 1}}));
  EXPECT_FALSE(by_rows({0, 0, {{n, 8}}}, {{n, 1}}));
  EXPECT_FALSE(by_rows({0, 1, {{n, 8}}}, {{4, -1}}));
}

TEST(Layout, BoundOffsetsFollowTheRuns) {
  const BoundLayout layout({{2, 100}, {3, -1}}, {});
  EXPECT_EQ(layout.count(), 6);
  EXPECT_EQ(layout.offset(5), 98);
}

}  // namespace
}  // namespace fusewright::native
