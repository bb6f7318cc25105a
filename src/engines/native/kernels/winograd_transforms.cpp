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
Values evaluate_at_points(const WinogradMatrices::Matrix& matrix, const Values& x) {
  const auto terms = [&](size_t row, size_t first, size_t step, double scale) {
    std::vector<Term> found;
    for (size_t column = first; column < x.size(); column += step) {
      found.push_back({matrix[row][column] / scale, x[column]});
    }
    return found;
  };
  Values y{sum_of(terms(0, 0, 1, 1))};
  for (size_t row = 1; row + 1 < matrix.size(); row += 2) {
    const double odd_factor = matrix[row][1 + (x.size() > 4 ? 2 : 0)];
    const Value even = sum_of(terms(row, 0, 2, 1));
    const Value odd = sum_of(terms(row, 1, 2, odd_factor));
    y.push_back(sum_of({{1, even}, {odd_factor, odd}}));
    y.push_back(sum_of({{1, even}, {-odd_factor, odd}}));
  }
  y.push_back(sum_of(terms(matrix.size() - 1, 0, 1, 1)));
  return y;
}

/// The products of a point and its negative enter even results by their sum, and odd ones by their difference.
Values interpolate(const WinogradMatrices::Matrix& matrix, const Values& x) {
  Values y;
  for (const std::vector<double>& row : matrix) {
    std::vector<Term> terms{{row.front(), x.front()}, {row.back(), x.back()}};
    for (size_t column = 1; column + 1 < x.size(); column += 2) {
      terms.push_back({row[column], y.size() % 2 == 0 ? x[column] + x[column + 1] : x[column] - x[column + 1]});
    }
    y.push_back(sum_of(terms));
  }
  return y;
}

using Transform = Values (*)(const WinogradMatrices::Matrix&, const Values&);
using Locate = std::function<Address(int64_t)>;
/// Takes one line of a transformed tile, for one vector of channels.
using StoreLine = std::function<void(int64_t line, const Values& values, Value channel, Value mask)>;

/// Applies a transform down the columns and then along the lines of a tile.
void generate_transform(const WinogradMatrices::Matrix& matrix, Transform transform, int64_t channels,
                        const Locate& source, const StoreLine& store) {
  const int64_t size = std::ssize(matrix.front());
  for_each_channel_vector(channels, [&](Value channel, Value mask) {
    std::vector<Values> lines(matrix.size());
    for (int64_t column = 0; column < size; ++column) {
      Values x(size);
      for (int64_t line = 0; line < size; ++line) {
        x[line] = ir::load(source(line * size + column) + channel * kWord, DType::Float32, ir::target().lanes, mask);
      }
      const Values y = transform(matrix, x);
      for (size_t line = 0; line < y.size(); ++line) lines[line].push_back(y[line]);
    }
    for (int64_t line = 0; line < std::ssize(lines); ++line) store(line, transform(matrix, lines[line]), channel, mask);
  });
}

/// With `pads`, whole vectors are stored.
StoreLine by_position(const Locate& destination, bool pads = false) {
  return [=](int64_t line, const Values& values, Value channel, Value mask) {
    for (int64_t position = line * std::ssize(values); const Value value : values)
      ir::store(destination(position++) + channel * kWord, value, pads ? Value() : mask);
  };
}

void store_results(int64_t line, const Values& values, Value channel, Value mask) {
  using Call = OutputTransformCall;
  ir::when(line < ir::argument(offsetof(Call, lines)), [&] {
    const Value first = ir::argument(offsetof(Call, line_pixels)) * line;
    const Value last_pixel = ir::argument(offsetof(Call, pixels)) - 1;
    std::vector<TileSum> sums;
    for (const Value value : values)
      sums.push_back({ir::Variable(value), first + ir::min(std::ssize(sums), last_pixel), channel * kWord});
    finish_and_store(ir::arguments() + int64_t{offsetof(Call, finish)}, sums,
                     ir::address_argument(offsetof(Call, results)), ir::argument(offsetof(Call, pixel_pitch)), mask);
  });
}

/// Places that are listed, or evenly spaced, from the argument at this offset.
Locate listed(size_t argument, Value first_byte = 0) {
  return [first_byte, list = ir::address_argument(argument)](int64_t index) {
    return ir::load_address(list + index * int64_t{sizeof(void*)}) + first_byte;
  };
}
Locate spaced(size_t argument, Value pitch) {
  return [pitch, first = ir::address_argument(argument)](int64_t index) { return first + pitch * index; };
}

}  // namespace

Routine request_input_transform(CodeLibrary& code, int m, int taps, int64_t channels) {
  return code.request(fmt::format("winograd input {} {}", m + taps, channels), [=] {
    generate_transform(WinogradMatrices(m, taps).input, evaluate_at_points, channels,
                       listed(offsetof(InputTransformCall, pixels)),
                       by_position(spaced(offsetof(InputTransformCall, transformed), channels * kWord)));
  });
}

Routine request_filter_transform(CodeLibrary& code, int m, int taps, int64_t channels) {
  using Call = FilterTransformCall;
  return code.request(fmt::format("winograd filter {} {} {}", m, taps, channels), [=] {
    generate_transform(
        WinogradMatrices(m, taps).weights, evaluate_at_points, channels,
        listed(offsetof(Call, pixels), ir::argument(offsetof(Call, first_byte))),
        by_position(spaced(offsetof(Call, transformed), ir::argument(offsetof(Call, position_pitch))), true));
  });
}

Routine request_output_transform(CodeLibrary& code, int m, int taps, int64_t channels) {
  return code.request(fmt::format("winograd output {} {} {}", m, taps, channels), [=] {
    generate_transform(WinogradMatrices(m, taps).output, interpolate, channels,
                       spaced(offsetof(OutputTransformCall, products), channels * kWord), store_results);
  });
}

}  // namespace fusewright::native
