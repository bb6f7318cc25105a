#include "precision/accuracy.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <limits>

namespace fusewright {
namespace {

using testing::DoubleEq;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Optional;

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();

Tensor doubles(const Shape& shape, const std::vector<double>& values) {
  Tensor tensor(DType::Float64, shape);
  std::ranges::copy(values, tensor.as<double>().begin());
  return tensor;
}

Accuracy compare(const Shape& shape, const std::vector<double>& result, const std::vector<double>& reference) {
  return measure_accuracy(std::array{doubles(shape, result)}, std::array{doubles(shape, reference)});
}

TEST(Accuracy, ALargeBatchItemDoesNotHideASmallOne) {
  const Accuracy accuracy = compare({2, 2}, {3e9, 4e9, 3, 5}, {3e9, 4e9, 3, 4});
  EXPECT_THAT(accuracy.error, Optional(DoubleEq(0.2)));
  EXPECT_THAT(accuracy.caveats, IsEmpty());
}

TEST(Accuracy, TellsTheErrorOfTheWorstRow) {
  const auto row_error = [](const Shape& shape) {
    return measure_accuracy(doubles(shape, {1, 2, 4, 5}), doubles(shape, {1, 1, 1, 1}), "").row_error;
  };
  EXPECT_DOUBLE_EQ(row_error({1, 2, 2}), 2.5);
  EXPECT_EQ(row_error({2, 2}), 0);
}

TEST(Accuracy, IsTheWorstOverOutputs) {
  const std::array results{doubles({1}, {3}), doubles({1}, {1})};
  const std::array references{doubles({1}, {2}), doubles({1}, {1})};
  EXPECT_THAT(measure_accuracy(results, references).error, Optional(0.5));
}

TEST(Accuracy, HugeAndTinyValuesAreMeasuredAlike) {
  EXPECT_THAT(compare({1}, {3e200}, {2e200}).error, Optional(DoubleEq(0.5)));
  EXPECT_THAT(compare({1}, {3e-200}, {2e-200}).error, Optional(DoubleEq(0.5)));
}

TEST(Accuracy, AWrongShapeOrCountOrAStrayNaNIsInfinitelyWrong) {
  const std::array references{doubles({2}, {1, 2})};
  EXPECT_THAT(measure_accuracy(std::array{doubles({1, 2}, {1, 2})}, references).error, Optional(kInfinity));
  EXPECT_THAT(measure_accuracy({}, references).error, Optional(kInfinity));
  EXPECT_THAT(compare({2}, {1, kNaN}, {1, 2}).error, Optional(kInfinity));
}

TEST(Accuracy, APoorReferenceNeverPassesSilently) {
  const Accuracy empty = compare({0}, {}, {});
  EXPECT_EQ(empty.error, std::nullopt);
  EXPECT_THAT(empty.caveats, ElementsAre("output 0 is empty"));

  const Accuracy zero = compare({2}, {0, 0}, {0, 0});
  EXPECT_EQ(zero.error, std::nullopt);
  EXPECT_THAT(zero.caveats, ElementsAre("output 0 is all zero"));
  EXPECT_THAT(compare({2}, {0, 1e-30}, {0, 0}).error, Optional(kInfinity));

  const Accuracy partly_finite = compare({3}, {kNaN, -kInfinity, 3}, {kNaN, -kInfinity, 2});
  EXPECT_THAT(partly_finite.error, Optional(0.5));
  EXPECT_THAT(partly_finite.caveats, ElementsAre(HasSubstr("NaN")));
  EXPECT_THAT(compare({2}, {1, 2}, {kNaN, 2}).error, Optional(kInfinity));
}

}  // namespace
}  // namespace fusewright
