// An op in C++, for a model with one float32 input of rank two: cpp_op MODEL.onnx

#include <fusewright/extension.h>
#include <fusewright/fusewright.h>

#include <algorithm>
#include <array>
#include <iostream>

using fusewright::Tensor;

static fusewright::OpFunction make_sort(const fusewright::AttributeMap& attributes) {
  const bool descending = attributes.contains("descending") && std::get<int64_t>(attributes.at("descending")) != 0;
  return [descending](std::span<const Tensor* const> inputs) {
    const Tensor& x = *inputs[0];
    if (x.type() != fusewright::DType::Float32) throw fusewright::Error("it sorts only float32");
    const Tensor y(x.type(), x.shape());
    std::ranges::partial_sort_copy(x.as<float>(), y.as<float>());
    if (descending) std::ranges::reverse(y.as<float>());
    return std::vector{y};
  };
}

int main(int argc, char** argv) try {
  if (argc != 2) throw std::invalid_argument("usage: cpp_op MODEL.onnx");
  fusewright::register_op("com.example", "Sort", make_sort);
  std::array<float, 3> row{3, 1, 2};
  const Tensor input(fusewright::DType::Float32, {1, 3}, row.data());
  const std::vector<Tensor> outputs = fusewright::compile(argv[1]).run({&input, 1});
  for (const float value : outputs.at(0).as<float>()) std::cout << value << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
