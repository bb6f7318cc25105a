#include <cmath>

#include "program_fixture.h"

namespace fusewright::prim {
namespace {

using testing::ElementsAre;
using testing::Optional;

class Building : public testing::Test, public ProgramFixture {
 public:
  Value size(Dim dim) { return builder.sizes({dim}, {}); }
  Value integer(int64_t value) { return builder.integer(DType::Int64, value); }
  Value weights(DType type, const Shape& shape) { return constant(type, shape, pattern(count_elements(shape))); }
};

TEST_F(Building, SharesEqualInstructions) {
  const Value x = floats({4});
  EXPECT_EQ((x * like(x, 2)).id(), (x * like(x, 2)).id());
  EXPECT_NE(like(x, 0.0).id(), like(x, -0.0).id());
  EXPECT_NE(slice(x, 0, 0, 2, 1).id(), slice(x, 0, 0, 2, 2).id());
  const Tensor large = make_tensor(DType::Float32, {100, 100}, pattern(10000));
  EXPECT_EQ(builder.literal({large}).id(), builder.literal({large}).id());
  EXPECT_NE(builder.literal({large}).id(), weights(DType::Float32, {100, 100}).id());
}

TEST_F(Building, ComposesViewsAndReshapes) {
  const Value x = floats({2, 3, 4});
  const Value twice = transpose(transpose(x, {1, 0, 2}), {0, 2, 1});
  EXPECT_EQ(twice.id(), transpose(x, {1, 2, 0}).id());
  EXPECT_EQ(slice(slice(x, 2, 3, 4, -1), 2, 3, 4, -1).id(), x.id());
  EXPECT_EQ(squeeze(unsqueeze(x, {0, -1}), {0, 4}).id(), x.id());
  EXPECT_EQ(reshape(reshape(x, {6, 4}), {2, 3, 4}).id(), x.id());
  EXPECT_THAT(operations(reshape(x, {2, 1, 3, 4})), ElementsAre("input", "view"));
  EXPECT_THAT(operations(reshape(unsqueeze(reshape(x, {24}), {0}), {4, 6})), ElementsAre("input", "reshape"));
}

TEST_F(Building, DropsOperationsThatDoNothing) {
  const Value x = floats({1, 3});
  EXPECT_EQ(concat({floats({0, 3}), x}, 0).id(), x.id());
  EXPECT_EQ(pad(x, {0, 0}, {0, 0}, like(x, 1)).id(), x.id());
  EXPECT_EQ(reduce(ScalarOp::Add, x, {0}).id(), x.id());
  EXPECT_EQ(cast(x, DType::Float32).id(), x.id());
  EXPECT_EQ(scatter(x, floats({0, 3}), {indices({})}, std::nullopt).id(), x.id());
}

TEST_F(Building, ReadersOfEmptyTensorsBecomeTheirResult) {
  const Value empty = floats({2, 0});
  EXPECT_THAT(operations(-empty), ElementsAre("literal"));
  EXPECT_THAT(result(matmul(empty, floats({0, 2}))), ElementsAre(0, 0, 0, 0));
  EXPECT_THAT(result(conv(floats({1, 0, 2}), floats({1, 0, 1}), {1, {1}, {1}, {0}, {0}})), ElementsAre(0, 0));
  EXPECT_THAT(result(reduce(ScalarOp::Mul, empty, {1})), ElementsAre(1, 1));
  EXPECT_THAT(result(reduce(ScalarOp::Max, empty, {1})), ElementsAre(-INFINITY, -INFINITY));
  EXPECT_THAT(result(reduce(ScalarOp::Min, cast(empty, DType::Int8), {1})), ElementsAre(127, 127));
  EXPECT_THAT(result(reduce(ScalarOp::Max, cast(empty, DType::Bool), {1})), ElementsAre(0, 0));
  EXPECT_THAT(result(pad(empty, {0, 1}, {0, 0}, like(empty, 7))), ElementsAre(7, 7));
  EXPECT_THAT([&] { take(empty, indices({0}), 1); }, fails_with("size 0"));
}

TEST_F(Building, GuardsEmptinessAndBroadcastsOnly) {
  const Dim n = sizes.symbol("n", 6);
  const Dim m = sizes.symbol("m", 6);
  const Value sum = floats({n, 4}) + floats({m, 1});
  reshape(slice(sum, 0, 3, n - 3), {n - 3, 2, 2});
  conv(floats({1, 1, n}), floats({1, 1, 3}), {1, {2}, {1}, {1}, {1}});
  EXPECT_TRUE(accepts({4, 4}));
  EXPECT_TRUE(accepts({1001, 1001}));
  EXPECT_FALSE(accepts({3, 3}));
  EXPECT_FALSE(accepts({6, 7}));
}

TEST_F(Building, FoldsAShapeComputationWithoutPinning) {
  const Dim n = sizes.symbol("n", 6);
  const Dim m = sizes.symbol("m", 10);
  const Value shape = builder.sizes({n, m, 8}, {3});
  const Value half = take(shape, integer(1), 0) / integer(2);
  const Value joined = concat({unsqueeze(half, {0}), indices({-1}), reduce(ScalarOp::Mul, shape, {0})}, 0);
  const Value ones = broadcast_to(integer(1), {3});
  const Value target = select(map(ScalarOp::Equal, {joined, -ones}), ones, joined);
  EXPECT_THAT(operations(target), ElementsAre("sizes"));
  EXPECT_EQ(builder.known_integers(cast(target, DType::Int32)), (Dims{floor_div(m, 2), 1, n * m * 8}));

  const Value scattered = scatter(pad(shape, {1}, {0}, half), indices({5}), {indices({2})}, std::nullopt);
  EXPECT_EQ(builder.known_integers(slice(scattered, 0, 3, 4, -1)), (Dims{8, 5, n, floor_div(m, 2)}));
  EXPECT_THAT(operations(take(shape, integer(-1), 0)), ElementsAre("literal"));
  EXPECT_TRUE(accepts({3, 77}));
}

TEST_F(Building, DivisionOfSizesTruncates) {
  const Dim n = sizes.symbol("n", 9);
  const Value pair = concat({unsqueeze(-size(n) / integer(4), {0}), map(ScalarOp::Rem, {-size(n), indices({4})})}, 0);
  const Dims folded = builder.known_integers(pair).value();
  for (int64_t value = 2; value < 14; ++value) {
    EXPECT_THAT(sizes.evaluate(Shape{value}).value()(folded), ElementsAre(-value / 4, -value % 4));
  }
}

TEST_F(Building, AMaskAgainstASizeDoesNotPinIt) {
  const Value mask = map(ScalarOp::Less, {builder.iota(32), size(sizes.symbol("n", 9))});
  EXPECT_EQ(operations(mask).back(), "less");
  EXPECT_TRUE(accepts({20}));
}

TEST_F(Building, AFloatOfASizeIsPinnedOnlyWhenAskedFor) {
  const Dim n = sizes.symbol("n", 10);
  const Value length = cast(size(n), DType::Float32);
  const Value scaled = cast(length * like(length, 0.7), DType::Int64);
  EXPECT_TRUE(accepts({11}));
  EXPECT_EQ(builder.known_integers(scaled), Dims{7});
  EXPECT_FALSE(accepts({11}));
  EXPECT_THAT(builder.known_numbers(builder.iota(n - 7)), Optional(ElementsAre(0, 1, 2)));
  EXPECT_EQ(builder.known_numbers(floats({2}) * length), std::nullopt);
}

TEST_F(Building, FoldedConstantsAreRoundedAtEachStep) {
  const Value one = builder.scalar(DType::Float32, 1);
  const Value folded = one + like(one, 0x1p-40) - one;
  EXPECT_THAT(operations(folded), ElementsAre("literal"));
  EXPECT_THAT(result(folded), ElementsAre(0));
}

TEST_F(Building, FoldingNeverExpandsABroadcast) {
  const Value rows = broadcast_to(weights(DType::Float32, {3}), {sizes.symbol("n", 1000), 1000, 3});
  const Program program = program_of(rows * rows);
  ASSERT_THAT(operation_names(program), ElementsAre("literal", "view"));
  EXPECT_EQ(product(program[0].shape), 3);
}

TEST_F(Building, LargeWeightsKeepTheirViewsAndTheirSize) {
  const Value bytes = weights(DType::Int8, {600, 600});
  EXPECT_THAT(operations(reshape(transpose(bytes, {1, 0}), {300, 1200})), ElementsAre("literal", "view", "reshape"));
  EXPECT_THAT(operations(cast(bytes, DType::Float32)), ElementsAre("literal", "cast"));
  EXPECT_THAT(operations(-transpose(bytes, {1, 0})), ElementsAre("literal"));
  const Value column = weights(DType::Float32, {1000, 1});
  EXPECT_EQ(operations(column * transpose(column, {1, 0})).back(), "mul");
}

TEST_F(Building, ErrorsGiveTypesAndShapes) {
  const Value x = floats({2, 3});
  EXPECT_THAT([&] { x + floats({4}); }, fails_with("[2,3] and [4]"));
  EXPECT_THAT([&] { x + integer(1); }, fails_with("float32[2,3] and int64[]"));
  EXPECT_THAT([&] { map(ScalarOp::Exp, {integer(1)}); }, fails_with("exp is not defined for int64[]"));
  EXPECT_THAT([&] { matmul(x, x); }, fails_with("inner sizes 3 and 2 differ"));
  EXPECT_THAT([&] { reshape(x, {7}); }, fails_with("cannot reshape float32[2,3] to [7]"));
  EXPECT_THAT([&] { transpose(x, {0, 0}); }, fails_with("twice"));
  EXPECT_THAT([&] { slice(x, 1, 1, 2, 2); }, fails_with("do not lie on axis 1"));
  EXPECT_THAT([&] { concat({x, floats({2})}, 0); }, fails_with("cannot concatenate"));
  EXPECT_THAT([&] { reduce(ScalarOp::Add, x, {2}); }, fails_with("axis 2 is out of range for rank 2"));
  EXPECT_THAT([&] { broadcast_to(x, {int64_t{1} << 40, 2, 3}); }, fails_with("past the limit"));
  EXPECT_THAT([&] { conv(floats({1, 2, 2}), floats({1, 2, 3}), {1, {1}, {1}, {0}, {0}}); }, fails_with("spans 3"));
}

TEST_F(Building, PrintsSymbolicShapesAndOrigins) {
  const Value x = floats({sizes.symbol("n", 3)});
  builder.begin_origin("Mul 'twice'");
  EXPECT_EQ(to_string(program_of(x * like(x, 2))),
            "%0 = input 0 : float32[n]\n"
            "%1 = literal [2] : float32[]\n"
            "%2 = view(%1) axes=[_] starts=[] : float32[n]  # Mul 'twice'\n"
            "%3 = mul(%0,%2) : float32[n]  # Mul 'twice'\n"
            "return (%3)\n");
}

}  // namespace
}  // namespace fusewright::prim
