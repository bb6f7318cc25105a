#include "flow/host/host_op.h"

#include "primitives/elements.h"

namespace fusewright::flow {
namespace {

const Tensor& scalar_input(const HostCall& call, size_t index) {
  const Tensor& tensor = call.tensor(index);
  if (tensor.elements() != 1) fail("input {} must be a scalar, but is {}", index, describe(tensor));
  return tensor;
}

}  // namespace

void HostNode::require_at_most(size_t inputs, size_t outputs) const {
  if (input_count() > inputs) fail("input {} ('{}') is not expected", inputs, node().inputs[inputs]);
  if (output_count() > outputs) fail_unsupported("output {} ('{}') is not supported", outputs, node().outputs[outputs]);
}

const Region& HostNode::body(std::string_view name, size_t inputs, Region::Runs runs) {
  const Graph& graph = *required<std::shared_ptr<const Graph>>(name);
  // Old files list the initializers as inputs too.
  const auto has_default = [&](const Port& input) { return graph.constants.contains(input.name); };
  if (graph.inputs.size() < inputs || !std::ranges::all_of(std::span(graph.inputs).subspan(inputs), has_default)) {
    fail("'{}' must have {} inputs, not {}", name, inputs, graph.inputs.size());
  }
  return in_context([name] { return name; }, [&]() -> const Region& { return region_.add_body(graph, runs); });
}

Tensor HostCall::allocate(DType type, Shape shape) const {
  return std::move(pool().allocate(std::array{TensorType{type, std::move(shape)}}).front());
}

const Slot& HostCall::input(size_t index) const {
  if (!has_input(index)) fail("input {} is missing", index);
  return frame_.slot(step_.inputs[index]);
}

const Tensor& HostCall::tensor(size_t index) const {
  if (!input(index).tensor) fail("input {} is a sequence or an empty optional, not a tensor", index);
  return *input(index).tensor;
}

const Sequence& HostCall::sequence(size_t index) const {
  if (!input(index).sequence) fail("input {} is not a sequence", index);
  return *input(index).sequence;
}

int64_t HostCall::integer(size_t index) const {
  const Tensor& given = scalar_input(*this, index);
  if (is_float(given.type())) fail("input {} must be an integer, but is {}", index, describe(given));
  return prim::load_element<int64_t>(given, 0);
}

double HostCall::number(size_t index) const { return prim::load_element<double>(scalar_input(*this, index), 0); }

void HostCall::give(size_t index, Slot value) {
  if (wants_output(index)) frame_.slot(step_.outputs[index]) = std::move(value);
}

const Tensor& tensor_in(const Slot& slot, std::string_view role) {
  if (!slot.tensor) fail("{} is a sequence or an empty optional, not a tensor", role);
  return *slot.tensor;
}

bool condition_in(const Slot& slot, std::string_view role) {
  const Tensor& given = tensor_in(slot, role);
  if (given.type() != DType::Bool || given.elements() != 1)
    fail("{} must be one bool, but is {}", role, describe(given));
  return element_number(given, 0) != 0;
}

const HostOp* find_host_op(const Node& node) {
  if (!node.domain.empty() && node.domain != kOwnDomain) return nullptr;
  for (const std::span<const HostOp> family :
       {control_ops(), determinant_ops(), linear_attention_ops(), ngram_ops(), region_pooling_ops(), selection_ops(),
        sequence_ops(), suppression_ops()}) {
    if (const auto found = std::ranges::find(family, node.op, &HostOp::name); found != family.end()) return &*found;
  }
  return nullptr;
}

}  // namespace fusewright::flow
