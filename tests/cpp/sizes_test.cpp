#include <gmock/gmock.h>

#include <array>
#include <limits>
#include <random>

#include "sizes/size_context.h"

namespace fusewright {
namespace {

using Symbols = std::array<int64_t, 3>;

/// A random calculation: each step combines two earlier values. It runs on dims and on plain integers alike.
class Calculation {
 public:
  explicit Calculation(std::mt19937& random) {
    for (int64_t& constant : constants_) constant = static_cast<int64_t>(random() % 19) - 6;
    for (size_t known = Symbols().size() + constants_.size(); Step& step : steps_) {
      step = {static_cast<Op>(random() % 6), random() % known, random() % known};
      ++known;
    }
  }

  template <class Number>
  std::vector<Number> run(std::vector<Number> values) const {
    values.insert(values.end(), constants_.begin(), constants_.end());
    for (const Step& step : steps_) values.push_back(apply(step.op, values[step.a], values[step.b]));
    return values;
  }

 private:
  enum class Op : uint8_t { Add, Sub, Mul, Div, Min, Max };
  struct Step {
    Op op;
    size_t a;
    size_t b;
  };

  static Dim divide(Dim a, Dim b) { return floor_div(a, b); }
  static int64_t divide(int64_t a, int64_t b) { return b == 0 ? 0 : (a - (a % b + b) % b) / b; }

  template <class Number>
  static Number apply(Op op, Number a, Number b) {
    using std::max;
    using std::min;
    if (op == Op::Add || op == Op::Sub) return op == Op::Add ? a + b : a - b;
    if (op == Op::Mul || op == Op::Div) return op == Op::Mul ? a * b : divide(a, b);
    return op == Op::Min ? min(a, b) : max(a, b);
  }

  std::array<int64_t, 3> constants_{};
  std::array<Step, 8> steps_{};
};

Symbols random_symbols(std::mt19937& random) {
  Symbols symbols{};
  for (int64_t& symbol : symbols) symbol = 2 + static_cast<int64_t>(random() % 9);
  return symbols;
}

TEST(Sizes, AgreeWithPlainIntegersWhereverTheGuardsPass) {
  int accepted = 0;
  for (int seed = 0; seed < 3000; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    const Calculation calculation(random);
    const Symbols first = random_symbols(random);
    SizeContext context;
    const Dims dims = calculation.run<Dim>(
        {context.symbol("a", first[0]), context.symbol("b", first[1]), context.symbol("c", first[2])});
    ASSERT_EQ(hints(dims), calculation.run<int64_t>({first.begin(), first.end()}));

    const Dim x = dims.back();
    const Dim y = dims[random() % dims.size()];
    const bool tests_order = seed % 2 == 0;
    const bool answer = tests_order ? guard_less(x, y) : guard_equal(x, y);
    const std::optional<Dim> quotient = exact_div(x, y);
    ASSERT_TRUE(context.evaluate(first));

    for (int trial = 0; trial < 10; ++trial) {
      const Symbols symbols = random_symbols(random);
      const std::optional<SizeValues> evaluated = context.evaluate(symbols);
      if (!evaluated) continue;
      ++accepted;
      const SizeValues& value = *evaluated;
      ASSERT_EQ(value(dims), calculation.run<int64_t>({symbols.begin(), symbols.end()}));
      ASSERT_EQ(tests_order ? value(x) < value(y) : value(x) == value(y), answer);
      ASSERT_TRUE(!quotient || value(*quotient) * value(y) == value(x));
    }
  }
  EXPECT_GT(accepted, 20000);
}

TEST(Sizes, EqualPolynomialsAreOneDimAndNeedNoGuard) {
  SizeContext context;
  const Dim a = context.symbol("a", 5);
  const Dim b = context.symbol("b", 7);
  EXPECT_EQ((a + b) * (a - b), a * a - b * b);
  EXPECT_EQ(exact_div(a * a - b * b, a + b), a - b);
  EXPECT_EQ(exact_div(a * 6, 4), std::nullopt);
  EXPECT_EQ(floor_div(a * 384, 12), a * 32);
  EXPECT_EQ(floor_div(a + 2 - 3, 2) + 1, floor_div(a + 6 - 7, 2) + 1);
  EXPECT_EQ(ceil_div(a, 2), floor_div(a - 1, 2) + 1);
  EXPECT_TRUE(guard_less(a, a + 1));
  EXPECT_THAT(context.describe_guards(), testing::IsEmpty());
}

TEST(Sizes, UnboundedMarkersAddNoGuard) {
  SizeContext context;
  const Dim a = context.symbol("a", 5);
  EXPECT_EQ(min(a, std::numeric_limits<int64_t>::max()), a);
  EXPECT_EQ(max(a, std::numeric_limits<int64_t>::min()), a);
  EXPECT_TRUE(guard_less(a, std::numeric_limits<int64_t>::max()));
  EXPECT_THAT(context.describe_guards(), testing::IsEmpty());
}

TEST(Sizes, AComparisonWhoseGapOverflowsAcceptsItsOwnSizes) {
  SizeContext context;
  const Dim a = context.symbol("a", 3);
  EXPECT_TRUE(guard_less(a + std::numeric_limits<int64_t>::min(), 10));
  EXPECT_TRUE(context.evaluate(Shape{3}));
}

TEST(Sizes, GuardsAreDescribedByBoundsAndWhatThoseDoNotImply) {
  SizeContext context;
  const Dim height = context.symbol("height", 224);
  const Dim width = context.symbol("width", 100);
  const Dim depth = context.symbol("depth", 3);
  const Dim rows = ceil_div(height, 2);
  EXPECT_TRUE(guard_less_equal(2, height) && guard_less_equal(2, width));
  EXPECT_TRUE(guard_less(0, rows * width) && guard_less(0, floor_div(height, width) + max(width, 7)));
  EXPECT_FALSE(guard_equal(width + 2, 0));
  EXPECT_THAT(context.describe_guards(), testing::ElementsAre("height >= 2", "width >= 2"));

  EXPECT_TRUE(guard_less_equal(5, rows) && guard_less_equal(rows, 200) && guard_less(width, height));
  EXPECT_FALSE(guard_equal(width, 7));
  EXPECT_EQ(pin(depth * 2), 6);
  EXPECT_THAT(context.describe_guards(),
              testing::UnorderedElementsAre("height >= 9", "height <= 400", "width >= 2", "depth == 3",
                                            "height-width-1 >= 0", "width-7 != 0"));
  for (const int64_t size : {8, 9, 400, 401}) {
    EXPECT_EQ(context.evaluate(Shape{size, 2, 3}).has_value(), size >= 9 && size <= 400);
  }
}

TEST(Sizes, DerivedSizesAreWrittenOutWhileShort) {
  SizeContext context;
  const Dim height = context.symbol("height", 224);
  EXPECT_EQ(to_string(ceil_div(height, 2)), "(height-1)/2+1");
  EXPECT_EQ(to_string(ceil_div(ceil_div(ceil_div(height, 2), 2), 2)), "(height-1)/8+1");
  EXPECT_EQ(to_string(floor_div(height, 2) * 3 - height), "-height+3*(height/2)");
  EXPECT_EQ(to_string(max(height - 4, 0)), "max(height-4,0)");
  Dim nested = height;
  for (int level = 0; level < 50; ++level) nested = max(nested * 2, nested + 1);
  EXPECT_LE(to_string(nested).size(), 40);
}

TEST(Sizes, EqualitiesReportPinnedAndMatchedSymbols) {
  SizeContext context;
  const Dim a = context.symbol("a", 5);
  const Dim b = context.symbol("b", 5);
  const Dim c = context.symbol("c", 9);
  EXPECT_TRUE(guard_equal(a, b));
  EXPECT_EQ(pin(c * 2), 18);
  using testing::FieldsAre;
  EXPECT_THAT(context.equalities(), testing::UnorderedElementsAre(FieldsAre(1, std::nullopt, 0), FieldsAre(2, 9, -1)));
  EXPECT_TRUE(context.evaluate(Shape{8, 8, 9}));
  EXPECT_FALSE(context.evaluate(Shape{8, 7, 9}));
  EXPECT_FALSE(context.evaluate(Shape{8, 8, 10}));
}

}  // namespace
}  // namespace fusewright
