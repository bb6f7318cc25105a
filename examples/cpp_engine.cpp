// An engine in C++, which takes the sines, for a model with one float32 input of rank two: cpp_engine MODEL.onnx

#include <fusewright/extension.h>
#include <fusewright/fusewright.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <iostream>

using fusewright::Tensor;

struct Sine : fusewright::CompiledCluster {
  void run(std::span<const Tensor> inputs, std::span<const Tensor> outputs, void* /*stream*/) const override {
    std::ranges::transform(inputs[0].as<float>(), outputs[0].as<float>().begin(), [](float x) { return std::sin(x); });
  }
};

struct Sines : fusewright::OnnxEngine {
  std::string target() const override { return "libm"; }

  std::optional<std::string> refusal(const fusewright::NodeInfo& node) const override {
    if (node.op == "Sin" && node.inputs[0]->type == fusewright::DType::Float32) return std::nullopt;
    return "it has only float32 sines";
  }

  // A real engine hands `cluster.onnx` to its library. This one is given a node at a time.
  std::unique_ptr<fusewright::CompiledCluster> compile(const fusewright::OnnxCluster& /*cluster*/) override {
    return std::make_unique<Sine>();
  }
};

int main(int argc, char** argv) try {
  if (argc != 2) throw std::invalid_argument("usage: cpp_engine MODEL.onnx");
  fusewright::register_engine("sines", {[](const fusewright::EngineContext&) { return std::make_unique<Sines>(); }});
  const fusewright::Model model =
      fusewright::compile(argv[1], {.engines = {"sines"}, .clustering = {.maximum_nodes = 1}});
  std::array<float, 3> row{3, 1, 2};
  const Tensor input(fusewright::DType::Float32, {1, 3}, row.data());
  const std::vector<Tensor> outputs = model.run({&input, 1});
  for (const float value : outputs.at(0).as<float>()) std::cout << value << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
