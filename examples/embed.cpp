// Runs a model with one float32 input of rank two on a row of numbers: embed MODEL.onnx 1 2 3

#include <fusewright/fusewright.h>

#include <iostream>
#include <string>
#include <vector>

int main(int argc, char** argv) try {
  if (argc < 3) throw std::invalid_argument("usage: embed MODEL.onnx NUMBER...");
  std::vector<float> row;
  for (int i = 2; i < argc; ++i) row.push_back(std::stof(argv[i]));

  const fusewright::Model model = fusewright::compile(argv[1], {.threads = 2});
  const fusewright::Tensor input(fusewright::DType::Float32, {1, std::ssize(row)}, row.data());
  const std::vector<fusewright::Tensor> outputs = model.run({{model.inputs().at(0).name, input}});

  for (const float value : outputs.at(0).as<float>()) std::cout << value << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
