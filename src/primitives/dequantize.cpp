#include "primitives/dequantize.h"

#include <array>

#include "primitives/expressions.h"

namespace fusewright::prim {
namespace {

/// The parameter with each element repeated for its block.
Array for_each_code(const Array& parameter, const Dequantize& form) {
  if (form.block == 1) return parameter;
  std::vector<Array::Axis> axes = parameter.axes();
  axes.insert(axes.begin() + form.axis + 1, {form.block, 0});
  return parameter.restrided(0, std::move(axes));
}

/// `first` is the start of a byte.
void read_codes(const Array& stored, int bits, int64_t first, std::span<int64_t> codes) {
  const int64_t per_byte = 8 / bits;
  stored.read(first / per_byte, codes.first(codes.size() / per_byte));
  for (int64_t index = per_byte > 1 ? std::ssize(codes) : 0; index-- > 0;) {
    codes[index] = codes[index * bits / 8] >> (index * bits % 8) & ((1 << bits) - 1);
  }
}

}  // namespace

Value dequantize(Value codes, Value zero_points, Value scales) {
  std::vector operands{codes, broadcast_to(zero_points, codes.shape())};
  if (scales) operands.push_back(broadcast_to(scales, codes.shape()));
  return codes.builder().add(Dequantize{}, operands, scales ? DType::Float32 : DType::Int32, codes.shape());
}

void run_dequantize(const Dequantize& form, std::span<const Array> operands, const Array& result, Team& team) {
  const Array zero_points = for_each_code(operands[1], form);
  const Array scales = for_each_code(operands.back(), form);
  for_each_chunk(team, result.elements(), kChunk, [&](Range chunk) {
    std::array<std::array<int64_t, kChunk>, 2> integers;
    const std::span<int64_t> steps = std::span(integers[0]).first(chunk.size());
    read_codes(operands[0], form.bits, chunk.begin, steps);
    zero_points.read(chunk.begin, std::span(integers[1]).first(chunk.size()));
    for (int64_t index = 0; index < chunk.size(); ++index) steps[index] -= integers[1][index];
    if (operands.size() == 2) {
      result.write(chunk.begin, steps);
      return;
    }
    std::array<double, kChunk> numbers;
    const std::span<double> values = std::span(numbers).first(chunk.size());
    scales.read(chunk.begin, values);
    for (int64_t index = 0; index < chunk.size(); ++index) values[index] *= static_cast<double>(steps[index]);
    result.write(chunk.begin, values);
  });
}

}  // namespace fusewright::prim
