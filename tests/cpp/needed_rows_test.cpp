#include "primitives/needed_rows.h"

#include <numeric>
#include <random>

#include "program_fixture.h"

namespace fusewright::prim {
namespace {

/// The rows of each matmul's result, in order.
Shape matmul_rows(const Program& program) {
  Shape rows;
  for (const Instruction& instruction : program.instructions) {
    if (instruction.as<MatMul>() != nullptr) rows.push_back(instruction.shape.end()[-2].hint());
  }
  return rows;
}

Value weights(ProgramFixture& f, int64_t depth, int64_t columns) {
  return f.constant(DType::Float32, {depth, columns}, pattern(depth * columns));
}

Program narrowed(ProgramFixture& f, const std::vector<Value>& outputs) {
  const Program before = f.builder.finish(outputs);
  Trace trace;
  Program after = keep_needed_rows(before, trace);
  SCOPED_TRACE(to_string(before) + to_string(after));
  const std::vector<Tensor> expected = f.run(before);
  const std::vector<Tensor> actual = f.run(after);
  for (size_t output = 0; output < expected.size(); ++output) {
    EXPECT_EQ(actual[output].shape(), expected[output].shape());
    EXPECT_EQ(elements_of<double>(actual[output]), elements_of<double>(expected[output]));
  }
  return after;
}

TEST(NeededRows, StopAtAttention) {
  ProgramFixture f;
  const Value x = f.floats({2, 5, 4});
  const Value attended = matmul(matmul(x, transpose(x, {0, 2, 1})), x);
  const Value z = x + matmul(attended, weights(f, 4, 4));
  const Value y = matmul(z - reduce(ScalarOp::Max, z, {2}), weights(f, 4, 3));
  EXPECT_EQ(matmul_rows(narrowed(f, {slice(y, 1, 3, 1)})), (Shape{5, 5, 1, 1}));
}

TEST(NeededRows, AreFoundAmongMergedAxes) {
  ProgramFixture f;
  const Value y = matmul(reshape(f.floats({2, 5, 4}), {10, 4}), weights(f, 4, 3));
  EXPECT_EQ(matmul_rows(narrowed(f, {slice(reshape(y, {2, 5, 3}), 1, 4, 1)})), Shape{2});
}

TEST(NeededRows, AnyOtherUseKeepsAValueWhole) {
  ProgramFixture f;
  const Value y = matmul(f.floats({5, 4}), weights(f, 4, 3));
  for (const Value other : {y, slice(y, 0, 1, 1), slice(y, 0, 0, 2), reduce(ScalarOp::Add, y, {0})})
    EXPECT_EQ(matmul_rows(narrowed(f, {slice(y, 0, 0, 1), other})), Shape{5});
}

/// One of the steps that a row may or may not pass through.
Value random_step(ProgramFixture& f, Value x, std::mt19937& random) {
  const auto below = [&](int64_t limit) { return static_cast<int>(random() % limit); };
  const int axis = below(x.rank());
  Dims shape = x.shape();
  std::vector<int> order(x.rank());
  switch (below(7)) {
    case 0:
      return x - reduce(ScalarOp::Max, x, {axis});
    case 1:
      return x + matmul(x, weights(f, shape.back().hint(), shape.back().hint()));
    case 2:
      std::iota(order.begin(), order.end(), 0);
      std::ranges::shuffle(order, random);
      return transpose(x, order);
    case 3:
      std::ranges::shuffle(shape, random);
      return reshape(x, shape);
    case 4:
      return reshape(matmul(reshape(x, {product(shape).hint() / shape.back().hint(), shape.back()}),
                            weights(f, shape.back().hint(), shape.back().hint())),
                     shape);
    case 5:
      return slice(x, axis, shape[axis] - 1, shape[axis], -1);
    default:
      return reduce(ScalarOp::Add, x, {axis});
  }
}

TEST(NeededRows, KeepTheResultsOfRandomPrograms) {
  int changed = 0;
  for (unsigned seed = 0; seed < 400; ++seed) {
    std::mt19937 random(seed);
    ProgramFixture f;
    Value x = f.floats({2, 3, 4, 6});
    for (int step = 0; step < 4; ++step) x = random_step(f, x, random);
    const int axis = static_cast<int>(random() % 4);
    const Value y = slice(x, axis, static_cast<int64_t>(random() % x.dim(axis).hint()), 1);
    changed += matmul_rows(narrowed(f, {y})) != matmul_rows(f.program_of(y)) ? 1 : 0;
  }
  EXPECT_GT(changed, 30);
}

}  // namespace
}  // namespace fusewright::prim
