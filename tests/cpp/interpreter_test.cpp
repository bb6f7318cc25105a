#include <cmath>
#include <limits>

#include "program_fixture.h"

namespace fusewright::prim {
namespace {

using testing::ElementsAre;
using testing::IsNan;

constexpr int64_t kLowest = std::numeric_limits<int64_t>::min();

class Interpreter : public testing::Test, public ProgramFixture {};

TEST(Elements, EveryShortFloatSurvivesAndHalvesGoToEven) {
  for (const DType type : {DType::Float16, DType::BFloat16}) {
    for (uint16_t bits = 0;; ++bits) {
      const uint16_t next_bits = bits + 1;
      const double value = load_number(type, &bits);
      const double next = load_number(type, &next_bits);
      if (std::isinf(next)) break;
      const double middle = (value + next) / 2;
      ASSERT_LT(value, next);
      ASSERT_EQ(round_to(type, -value), -value);
      ASSERT_EQ(round_to(type, middle), bits % 2 == 0 ? value : next);
      ASSERT_EQ(round_to(type, std::nextafter(middle, 0.0)), value);
      ASSERT_EQ(round_to(type, std::nextafter(middle, next)), next);
    }
    EXPECT_THAT(round_to(type, NAN), IsNan());
    EXPECT_EQ(round_to(type, 1e300), INFINITY);
  }
  const uint16_t bits = 0x3c00;
  EXPECT_EQ(load_number(DType::Float16, &bits), 1);
  EXPECT_EQ(load_number(DType::BFloat16, &bits), 0.0078125);
  EXPECT_EQ(round_to(DType::Float16, 65519), 65504);
  EXPECT_EQ(round_to(DType::Float16, 65520), INFINITY);
}

TEST_F(Interpreter, CastsRoundSaturateAndWrap) {
  const Value x = floats({6}, {-0.2, 1.5, -300, 300, NAN, INFINITY});
  EXPECT_THAT(result(cast(x, DType::Int8)), ElementsAre(0, 1, -128, 127, 0, 127));
  EXPECT_THAT(result(cast(cast(x, DType::Int32), DType::Bool)), ElementsAre(0, 1, 1, 1, 0, 1));
  EXPECT_THAT(result(cast(input(DType::Int32, {2}, {300, -1}), DType::UInt8)), ElementsAre(44, 255));
  EXPECT_THAT(result(cast(cast(floats({2}, {1e-12, 123456.7}), DType::Float16), DType::Float32)),
              ElementsAre(0, INFINITY));
}

TEST_F(Interpreter, LargeIntegersRoundOnce) {
  const int64_t just_over_half = (int64_t{1} << 60) + (int64_t{1} << 52) + 1;
  const Value x = input(make_tensor<int64_t>(DType::Int64, {}, {just_over_half}), {});
  EXPECT_THAT(result(cast(x, DType::BFloat16)), ElementsAre(0x1p60 + 0x1p53));
}

TEST_F(Interpreter, IntegersAreExactAndWrap) {
  const Value a = input(make_tensor<int64_t>(DType::Int64, {4}, {kLowest, -7, 7, (int64_t{1} << 62) + 1}), {4});
  const Value b = input(DType::Int64, {4}, {-1, 2, 0, 1});
  EXPECT_THAT(result<int64_t>(a / b), ElementsAre(kLowest, -3, 0, (int64_t{1} << 62) + 1));
  EXPECT_THAT(result(map(ScalarOp::Rem, {a, b})), ElementsAre(0, -1, 0, 0));
  EXPECT_THAT(result(map(ScalarOp::Less, {cast(a, DType::UInt64), cast(b, DType::UInt64)})), ElementsAre(1, 0, 0, 0));

  const Value bytes = input(DType::UInt8, {3}, {200, 1, 8});
  EXPECT_THAT(result((bytes + bytes) / like(bytes, 2)), ElementsAre(72, 1, 8));
  EXPECT_THAT(result(map(ScalarOp::ShiftLeft, {bytes, bytes})), ElementsAre(0, 2, 0));
  EXPECT_THAT(result(map(ScalarOp::Not, {bytes})), ElementsAre(55, 254, 247));
  EXPECT_THAT(result(map(ScalarOp::Not, {input(DType::Bool, {2}, {0, 1})})), ElementsAre(1, 0));
}

TEST_F(Interpreter, CarriesFloat64ButRoundsBeforeASteppingOp) {
  const Value tiny = floats({}, {0x1p-40});
  EXPECT_THAT(result(tiny + like(tiny, 1) - like(tiny, 1)), ElementsAre(0x1p-40));
  const Value ten = floats({}, {10});
  EXPECT_THAT(result(map(ScalarOp::Floor, {ten * like(ten, 0.7)})), ElementsAre(7));
  EXPECT_THAT(result(cast(ten * like(ten, 0.7), DType::Int32)), ElementsAre(7));
}

TEST_F(Interpreter, MinAndMaxKeepNan) {
  const Value x = floats({3, 2}, {NAN, 1, 1, NAN, 1, 2});
  EXPECT_THAT(result(reduce(ScalarOp::Min, x, {1})), ElementsAre(IsNan(), IsNan(), 1));
  EXPECT_THAT(result(reduce(ScalarOp::Max, x, {1})), ElementsAre(IsNan(), IsNan(), 2));
}

TEST_F(Interpreter, ReducesAnyAxesOfAnyLength) {
  const Numbers elements = pattern(int64_t{3} * 700 * 5);
  Numbers middle(700);
  Numbers outer(3);
  for (size_t index = 0; index < elements.size(); ++index) {
    middle[index / 5 % 700] += elements[index];
    outer[index / 3500] += elements[index];
  }
  const Value x = floats({3, 700, 5});
  EXPECT_EQ(result(reduce(ScalarOp::Add, x, {2, 0}), 2), middle);
  EXPECT_EQ(result(reduce(ScalarOp::Add, x, {1, -1}), 2), outer);
}

TEST_F(Interpreter, MovesElements) {
  const Value x = floats({2, 3}, {1, 2, 3, 4, 5, 6});
  EXPECT_THAT(result(reshape(transpose(x, {1, 0}), {6})), ElementsAre(1, 4, 2, 5, 3, 6));
  EXPECT_THAT(result(slice(x, 1, 2, 2, -2)), ElementsAre(3, 1, 6, 4));
  EXPECT_THAT(result(windows(reshape(x, {6}), 0, 2, 2, 3, 2)), ElementsAre(1, 3, 4, 6));
  EXPECT_THAT(result(concat({slice(x, 1, 2, 1), x}, 1)), ElementsAre(3, 1, 2, 3, 6, 4, 5, 6));
  EXPECT_THAT(result(pad(x, {0, -1}, {1, 1}, like(x, 9))), ElementsAre(2, 3, 9, 5, 6, 9, 9, 9, 9));
  EXPECT_THAT(result(pad(x, {0, -4}, {0, 2}, like(x, 9))), ElementsAre(9, 9));
  EXPECT_THAT(result(take(x, indices({-1, 0}), 1)), ElementsAre(3, 1, 6, 4));
  EXPECT_THAT(result(gather(x, {indices({1, 0}), indices({2})})), ElementsAre(6, 3));
  EXPECT_THAT(result(gather(x, {indices({1, 0})})), ElementsAre(2, 4));
}

TEST_F(Interpreter, ScattersInOrder) {
  const Value x = floats({3, 2}, {1, 2, 3, 4, 5, 6});
  const Value updates = floats({2, 2}, {10, 20, 30, 40});
  EXPECT_THAT(result(scatter(x, updates, {indices({2, -1})}, std::nullopt)), ElementsAre(1, 2, 3, 4, 30, 40));
  EXPECT_THAT(result(scatter(x, updates, {indices({2, -1})}, ScalarOp::Add)), ElementsAre(1, 2, 3, 4, 45, 66));
}

TEST_F(Interpreter, ScansAndSortsStably) {
  EXPECT_THAT(result(scan(ScalarOp::Mul, input(DType::UInt8, {3, 1}, {16, 3, 6}), 0)), ElementsAre(16, 48, 32));
  const Value x = floats({5}, {2, NAN, -1, 2, INFINITY});
  EXPECT_THAT(result(sort_positions(x, 0, 5, false)), ElementsAre(2, 0, 3, 4, 1));
  EXPECT_THAT(result(sort_positions(x, 0, 4, true)), ElementsAre(1, 4, 0, 3));
}

TEST_F(Interpreter, AnIndexOutOfRangeNamesTheNode) {
  const Value x = floats({3});
  const Value index = input(DType::Int32, {1}, {-4});
  builder.begin_origin("Lookup 'n'");
  const std::string message = "Lookup 'n': index -4 is out of range for an axis of size 3";
  EXPECT_THAT([&] { result(take(x, index, 0)); }, fails_with(message));
  EXPECT_THAT([&] { result(scatter(x, floats({1}), {index}, std::nullopt)); }, fails_with(message));
}

TEST_F(Interpreter, MultipliesAcrossBlockBorders) {
  constexpr int64_t kRows = 131;
  constexpr int64_t kDepth = 133;
  constexpr int64_t kColumns = 130;
  const Numbers a = pattern(2 * kRows * kDepth);
  const Numbers transposed_b = pattern(kColumns * kDepth);
  Numbers expected(2 * kRows * kColumns);
  for (int64_t index = 0; index < std::ssize(expected); ++index) {
    for (int64_t k = 0; k < kDepth; ++k) {
      expected[index] += a[index / kColumns * kDepth + k] * transposed_b[index % kColumns * kDepth + k];
    }
  }
  for (const DType type : {DType::Float32, DType::Int32}) {
    const Value b = transpose(input(type, {kColumns, kDepth}, transposed_b), {1, 0});
    EXPECT_EQ(result(matmul(input(type, {2, kRows, kDepth}, a), b), 2), expected);
  }
}

TEST_F(Interpreter, ConvolutionEqualsItsSumOverWindows) {
  const Value x = floats({2, 4, 9, 8});
  const Value weights = floats({6, 2, 3, 2});
  const Value convolved = conv(x, weights, {2, {2, 1}, {1, 3}, {1, -1}, {2, 1}});
  ASSERT_EQ(convolved.shape(), (Dims{2, 6, 5, 5}));

  const Value padded = pad(x, {0, 0, 1, -1}, {0, 0, 2, 1}, like(x, 0));
  const Value patches = windows(windows(padded, 2, 5, 3, 2, 1), 3, 5, 2, 1, 3);
  const Value products = reshape(patches, {2, 2, 1, 2, 5, 5, 3, 2}) * reshape(weights, {2, 3, 2, 1, 1, 3, 2});
  EXPECT_EQ(result(convolved, 2), result(reduce(ScalarOp::Add, products, {3, 6, 7})));
}

}  // namespace
}  // namespace fusewright::prim
