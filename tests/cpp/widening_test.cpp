#include "primitives/widening.h"

#include <gtest/gtest.h>

#include <cmath>
#include <numeric>

#include "primitives/elements.h"

namespace fusewright::prim {
namespace {

TEST(Widening, AgreesWithTheInterpreterOnEveryValue) {
  for (const DType type : {DType::Float16, DType::BFloat16}) {
    const Tensor all(type, {1 << 16});
    std::iota(static_cast<uint16_t*>(all.data()), static_cast<uint16_t*>(all.data()) + all.elements(), 0);
    const std::vector<double> expected = elements_of<double>(all);
    const std::vector<double> found = elements_of<double>(widened_to_float32(all).value());
    for (size_t bits = 0; bits < expected.size(); ++bits) {
      ASSERT_TRUE(std::isnan(expected[bits]) ? std::isnan(found[bits]) : found[bits] == expected[bits]) << bits;
      ASSERT_EQ(std::signbit(found[bits]), std::signbit(expected[bits])) << bits;
    }
  }
}

}  // namespace
}  // namespace fusewright::prim
