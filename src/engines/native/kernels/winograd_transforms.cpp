#include "engines/native/kernels/winograd_transforms.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <cstddef>

#include "engines/native/kernels/channel_loop.h"
#include "engines/native/kernels/winograd_matrices.h"

namespace fusewright::native {
namespace {

using ir::Address;
using ir::Value;
using Values = std::vector<Value>;

struct Term {
  double factor;
  Value value;
};

bool near(double a, double b) { return std::abs(a - b) < 1e-9; }

/// Starts from a term that needs no multiplication, so that each other costs one instruction.
Value sum_of(std::vector<Term> terms) {
  std::erase_if(terms, [](const Term& term) { return near(term.factor, 0); });
  std::ranges::stable_partition(terms, [](const Term& term) { return near(term.factor, 1); });
  Value sum;
  for (const auto& [factor, value] : terms) {
    if (near(factor, 1)) {
      sum = sum ? sum + value : value;
    } else if (sum && near(factor, -1)) {
      sum = sum - value;
    } else {
      sum = sum ? ir::multiply_add(value, static_cast<float>(factor), sum) : value * static_cast<float>(factor);
    }
  }
  return sum;
}

/// The rows of a point and its negative share their even and odd halves, up to sign.
Values transform_input(const WinogradMatrices& matrices, const Values& x) {
  const auto terms = [&](size_t row, size_t first, size_t step, double scale) {
    std::vector<Term> found;
    for (size_t column = first; column < x.size(); column += step) {
      found.push_back({matrices.input[row][column] / scale, x[column]});
    }
    return found;
  };
  Values y{sum_of(terms(0, 0, 1, 1))};
  for (size_t row = 1; row + 1 < x.size(); row += 2) {
    const double point = matrices.input[row][x.size() - 3];
    const Value even = sum_of(terms(row, 0, 2, 1));
    const Value odd = sum_of(terms(row, 1, 2, point));
    y.push_back(sum_of({{1, even}, {point, odd}}));
    y.push_back(sum_of({{1, even}, {-point, odd}}));
  }
  y.push_back(sum_of(terms(x.size() - 1, 0, 1, 1)));
  return y;
}

/// The products of a point and its negative enter even results by their sum, and odd ones by their difference.
Values transform_output(const WinogradMatrices& matrices, const Values& x) {
  Values y;
  for (const std::vector<double>& row : matrices.output) {
    std::vector<Term> terms{{row.front(), x.front()}, {row.back(), x.back()}};
    for (size_t column = 1; column + 1 < x.size(); column += 2) {
      terms.push_back({row[column], y.size() % 2 == 0 ? x[column] + x[column + 1] : x[column] - x[column + 1]});
    }
    y.push_back(sum_of(terms));
  }
  return y;
}

/// Applies a transform down the columns and then along the lines of a tile whose elements `source` locates.
void generate_transform(int m, int64_t channels, Values (*transform)(const WinogradMatrices&, const Values&),
                        const std::function<Address(int64_t)>& source, Address destination) {
  const WinogradMatrices matrices(m);
  const int size = m + 2;
  for_each_channel_vector(channels, [&](Value channel, Value mask) {
    std::vector<Values> lines;
    for (int column = 0; column < size; ++column) {
      Values x(size);
      for (int line = 0; line < size; ++line) {
        x[line] = ir::load(source(line * size + column) + channel * kWord, DType::Float32, ir::target().lanes, mask);
      }
      const Values y = transform(matrices, x);
      lines.resize(y.size());
      for (size_t line = 0; line < y.size(); ++line) lines[line].push_back(y[line]);
    }
    int64_t position = 0;
    for (const Values& line : lines) {
      for (const Value y : transform(matrices, line)) {
        ir::store(destination + channel * kWord + position++ * channels * kWord, y, mask);
      }
    }
  });
}

}  // namespace

Routine request_input_transform(CodeLibrary& code, int m, int64_t channels) {
  return code.request(fmt::format("winograd input {} {}", m, channels), [=] {
    const Address pixels = ir::address_argument(offsetof(InputTransformCall, pixels));
    generate_transform(
        m, channels, transform_input,
        [&](int64_t pixel) { return ir::load_address(pixels + pixel * int64_t{sizeof(void*)}); },
        ir::address_argument(offsetof(InputTransformCall, transformed)));
  });
}

Routine request_output_transform(CodeLibrary& code, int m, int64_t channels) {
  return code.request(fmt::format("winograd output {} {}", m, channels), [=] {
    const Address products = ir::address_argument(offsetof(OutputTransformCall, products));
    generate_transform(
        m, channels, transform_output, [&](int64_t position) { return products + position * channels * kWord; },
        ir::address_argument(offsetof(OutputTransformCall, results)));
  });
}

}  // namespace fusewright::native
