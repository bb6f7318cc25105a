#include "precision/search.h"

#include <fmt/format.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <random>

#include "precision/margin.h"

namespace fusewright {
namespace {

using enum Precision;
using testing::Contains;
using testing::ElementsAre;
using testing::Pair;

std::vector<SampleError> wholes(const std::vector<double>& errors, int64_t rows = 100) {
  std::vector<SampleError> results(errors.size());
  std::ranges::transform(errors, results.begin(), [&](double error) { return SampleError{error, 0, rows}; });
  return results;
}

double bound_of(const std::vector<double>& errors) { return unseen_error_bound(wholes(errors)); }

/// A made-up model whose layers add their errors in quadrature. int16 halves a layer's time, and int8 halves it again
/// for thirty times the error.
struct Chain {
  std::vector<double> int16_errors = std::vector(32, 1e-4);  ///< By layer.
  std::vector<double> sample_scales = std::vector(8, 1.0);
  int runs = 0;

  double error(const PrecisionByLayer& lowered, size_t sample) {
    ++runs;
    double squares = 0;
    for (const auto& [label, precision] : lowered) {
      if (precision != Float32) squares += std::pow(int16_errors[std::stoi(label)] * (precision == Int8 ? 30 : 1), 2);
    }
    return sample_scales[sample] * std::sqrt(squares);
  }

  SearchProblem problem(const PrecisionByLayer& pins = {}) {
    SearchProblem problem{
        .pins = pins,
        .samples = sample_scales.size(),
        .errors = [this](const auto& lowered, size_t sample) { return wholes({error(lowered, sample)}); },
        .out_of_time = [] { return false; }};
    for (size_t layer = 0; layer < int16_errors.size(); ++layer) {
      const std::string label = fmt::to_string(layer);
      if (!pins.contains(label)) problem.layers.push_back({label, {{Float32, 4}, {Int16, 2}, {Int8, 1}}});
    }
    return problem;
  }
};

int64_t count(const Search::Result& result, Precision precision) {
  return std::ranges::count(result.layers, precision, &PrecisionByLayer::value_type::second);
}

TEST(Search, TheFastestPlanCostsOneRunOfEachSampleIfItHolds) {
  Chain chain;
  EXPECT_EQ(count(Search(chain.problem()).fastest_within(1), Int8), 32);
  EXPECT_EQ(chain.runs, 8);
}

TEST(Search, KeepsALowerPrecisionOnlyWhereItIsFaster) {
  Chain chain{.int16_errors = {1e-4, 1e-4}};
  SearchProblem problem = chain.problem();
  problem.layers[0].seconds = {{Float32, 1}, {Int16, 1.1}, {Int8, 0.99}};
  problem.layers[1].seconds = {{Float32, 1}, {Int16, 0.5}, {Int8, 0.6}};
  EXPECT_THAT(Search(problem).fastest_within(1).layers, ElementsAre(Pair("1", Int16)));
}

TEST(Search, FindsTheOneLayerThatSpoilsTheResult) {
  for (const double spoilt : {1e-1, std::numeric_limits<double>::infinity()}) {
    Chain chain;
    chain.int16_errors[21] = spoilt;
    const Search::Result result = Search(chain.problem()).fastest_within(1e-3);
    EXPECT_FALSE(result.layers.contains("21"));
    EXPECT_EQ(count(result, Int16), 31);
  }
}

TEST(Search, SpendsMostOfTheBudgetOnTheLayersThatCostLeast) {
  Chain chain;
  for (int layer = 0; layer < 8; ++layer) chain.int16_errors[layer] = 1e-6;
  const Search::Result result = Search(chain.problem()).fastest_within(1e-2);
  for (int layer = 0; layer < 8; ++layer) EXPECT_THAT(result.layers, Contains(Pair(fmt::to_string(layer), Int8)));
  EXPECT_EQ(result.layers.size(), 32);
  EXPECT_GT(result.bound, 0.85e-2);
  EXPECT_LT(result.error, 0.7e-2);
}

TEST(Search, BacksOffWhenASampleThatItHeldOutFails) {
  Chain chain;
  chain.sample_scales[1] = 5;
  Search search(chain.problem());
  const Search::Result result = search.fastest_within(5e-3);
  EXPECT_EQ(search.held_out(), 2);
  EXPECT_FALSE(result.layers.empty());
  EXPECT_EQ(result.error, chain.error(result.layers, 1));
  EXPECT_LE(result.error, 2.5e-3);
}

TEST(Search, KeepsAMetricThatMovesInSteps) {
  Chain chain;
  SearchProblem problem = chain.problem();
  problem.errors = [&](const auto& lowered, size_t sample) {
    return wholes({chain.error(lowered, sample) > 1e-3 ? 1.0 : 0.0});
  };
  const Search::Result result = Search(problem).fastest_within(0.01);
  EXPECT_EQ(result.error, 0);
  EXPECT_EQ(count(result, Int16), 32);
}

TEST(Search, PinsCountAgainstTheBudgetAndMayExceedIt) {
  Chain chain;
  const Search::Result kept = Search(chain.problem({{"3", Int8}, {"4", Float32}})).fastest_within(4e-3);
  EXPECT_THAT(kept.layers, Contains(Pair("3", Int8)));
  EXPECT_THAT(kept.layers, Contains(Pair("4", Float32)));
  EXPECT_EQ(count(kept, Int8), 1);
  EXPECT_GT(Search(chain.problem({{"3", Int8}})).fastest_within(1e-3).bound, 1e-3);
}

TEST(Search, WideningLeavesNoInt8AndNarrowsNoLayer) {
  Chain chain;
  for (size_t layer = 0; layer < 32; ++layer) chain.int16_errors[layer] = 1e-5 * static_cast<double>(1 + layer % 9);
  Search search(chain.problem());
  const Search::Result best = search.fastest_within(3e-3);
  const Search::Result wider = search.widen(best, 1e-3);
  EXPECT_LE(wider.bound, 1e-3);
  EXPECT_GT(count(best, Int8), 0);
  EXPECT_EQ(count(wider, Int16), 32);
  for (const auto& [label, precision] : wider.layers) EXPECT_TRUE(is_as_wide(precision, best.layers.at(label)));
}

TEST(Search, RoundsAnInputOnlyWhereThatIsClearlyFaster) {
  Chain chain;
  SearchProblem problem = chain.problem();
  problem.layers = {{"0", {{Float32, 4}, {Int16, 2}, {Float16, 2.1}}}, {"1", {{Float32, 4}, {Int16, 2}, {Float16, 3}}}};
  EXPECT_THAT(Search(problem).fastest_within(1).layers, ElementsAre(Pair("0", Float16), Pair("1", Int16)));
}

TEST(Search, ASteadyResultDoesNotHideOneThatVaries) {
  Chain chain;
  SearchProblem problem = chain.problem();
  problem.errors = [&](const auto& lowered, size_t sample) {
    const double steady = chain.error(lowered, sample);
    return wholes({steady, steady / static_cast<double>(1 + 3 * sample)});
  };
  EXPECT_LT(Search(problem).fastest_within(1e-3).error, 0.3e-3);
}

TEST(Margin, GrowsWithTheSpreadAndWithFewerSamples) {
  EXPECT_LT(bound_of(std::vector(32, 1.0)), 1.35);
  EXPECT_EQ(bound_of(std::vector(300, 1.0)), 1.1);
  EXPECT_GT(bound_of(std::vector(2, 1.0)), 1.5);
  EXPECT_EQ(bound_of(std::vector{0.1, 0.3, 0.5, 1.0}), 10);
  EXPECT_EQ(bound_of(std::vector{0.0, 0.0}), 0);
}

TEST(Margin, AFewBadSamplesCountThoughTheRestAreAlike) {
  std::vector errors(29, 1.0);
  errors.insert(errors.end(), {2, 3, 4});
  EXPECT_GT(bound_of(errors), 1.3 * 4);
}

TEST(Margin, CoversARareRowThatTheOtherRowsHideInMostSamples) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): the test is seeded.
  const auto draw = [&] {
    const double row = 0.15 / std::sqrt(1 - std::uniform_real_distribution<double>()(random));
    return SampleError{std::hypot(1, row), row, 100};
  };
  int beyond = 0;
  int beyond_without_rows = 0;
  for (int trial = 0; trial < 20000; ++trial) {
    std::vector<SampleError> errors(32);
    std::ranges::generate(errors, draw);
    const double unseen = draw().whole;
    beyond += unseen > unseen_error_bound(errors) ? 1 : 0;
    for (SampleError& error : errors) error.worst_row = 0;
    beyond_without_rows += unseen > unseen_error_bound(errors) ? 1 : 0;
  }
  EXPECT_LT(beyond, 200);
  EXPECT_GT(2 * beyond_without_rows, 3 * beyond);
}

TEST(Margin, ARowThatIsAlwaysTheWorstAddsNothing) {
  EXPECT_EQ(unseen_error_bound(std::vector(32, SampleError{1, 0.9, 100})), bound_of(std::vector(32, 1.0)));
}

TEST(Margin, CoversRowsThatAmplifyByOneOverTheirDistanceFromATippingPoint) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): the test is seeded.
  std::uniform_real_distribution<double> distance(0, 1);
  const auto draw = [&] {
    const double row = 1 / distance(random);
    return SampleError{std::hypot(1, row), row, 100};
  };
  int beyond = 0;
  for (int trial = 0; trial < 20000; ++trial) {
    std::vector<SampleError> errors(7);
    std::ranges::generate(errors, draw);
    beyond += draw().whole > unseen_error_bound(errors) ? 1 : 0;
  }
  EXPECT_LT(beyond, 200);
}

TEST(Margin, CoversTheRareBadInputOfAResultOfOneRow) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): the test is seeded.
  std::uniform_real_distribution<double> distance(0, 1);
  const auto draw = [&] { return std::hypot(1, 0.05 / distance(random)); };
  int beyond = 0;
  for (int trial = 0; trial < 20000; ++trial) {
    std::vector<double> errors(7);
    std::ranges::generate(errors, draw);
    beyond += draw() > unseen_error_bound(wholes(errors, 1)) ? 1 : 0;
  }
  EXPECT_LT(beyond, 250);
}

TEST(Margin, CoversNinetyNineUnseenInputsInAHundred) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): the test is seeded.
  std::lognormal_distribution<double> error(0, 0.25);
  for (const size_t samples : {4, 8, 32}) {
    int beyond = 0;
    for (int trial = 0; trial < 5000; ++trial) {
      std::vector<double> errors(samples);
      std::ranges::generate(errors, [&] { return error(random); });
      beyond += error(random) > bound_of(errors) ? 1 : 0;
    }
    EXPECT_LT(beyond, 50) << samples << " samples";
  }
}

}  // namespace
}  // namespace fusewright
