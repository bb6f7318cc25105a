#include "describe/excerpt.h"

#include <ranges>

#include "device/device.h"
#include "engines/native/native_engine.h"
#include "model/session.h"
#include "primitives/elements.h"

namespace fusewright {

bool& KernelJsonOptions::named(std::string_view name) {
  const std::map<std::string_view, bool*> options{{"is_before_select_kernel", &is_before_select_kernel},
                                                  {"save_ptr_address", &save_ptr_address},
                                                  {"extract_opinfo_from_anfnode", &extract_opinfo_from_anfnode},
                                                  {"get_compute_capability", &get_compute_capability}};
  if (!options.contains(name))
    fail("kernel JSON has no option '{}': choose from {}", name, fmt::join(std::views::keys(options), ", "));
  return *options.at(name);
}

namespace describing {
namespace {

const AxisOrder kChannelsLast{0, 2, 3, 1};

KernelArgument argument_of(const Term& term, Border border) {
  return {.values = std::move(border.names),
          .type = term.type,
          .shape = term.shape,
          .axes = std::move(border.order),
          .bytes = count_elements(term.shape) * static_cast<int64_t>(size_of(term.type))};
}

kernel_json::Settings target_info(const EngineSettings& settings) {
  if (settings.device.is_cpu()) {
    const std::string own = chosen_instruction_set();
    const std::string feature = own == "sse2" ? "sse" : own.substr(0, own.find('-'));
    return {{"arch", std::string(feature == "neon" ? "aarch64" : "x86_64")},
            {"system", std::string("linux")},
            {"feature", feature}};
  }
  const cuda::Gpu* const gpu = settings.architecture ? nullptr : &cuda::gpu(settings.device);
  const int architecture = gpu != nullptr ? gpu->architecture : *settings.architecture;
  kernel_json::Settings info{{"compute_capability", fmt::format("{}.{}", architecture / 10, architecture % 10)}};
  if (gpu != nullptr) info.emplace("sm_count", int64_t{gpu->multiprocessors});
  return info;
}

}  // namespace

kernel_json::Heading make_heading(const Session& session, const KernelJsonOptions& options) {
  return {.process = session.settings().device.is_cpu() ? "cpu" : "cuda",
          .target_info = options.get_compute_capability ? target_info(session.settings()) : kernel_json::Settings(),
          .saves_addresses = options.save_ptr_address,
          .numbers_ports = options.extract_opinfo_from_anfnode};
}

Excerpt::Excerpt(const prim::Program& program, const SizeValues& sizes, std::vector<prim::ValueId> roots,
                 const std::function<std::optional<Border>(prim::ValueId)>& border_of, std::string node)
    : program_(program), sizes_(sizes), node_(std::move(node)) {
  const auto is_border = [&](prim::ValueId value) { return border_of(value).has_value(); };
  for (const prim::ValueId value : values_behind(program, std::move(roots), is_border)) {
    begin(value);
    const auto make = [&] {
      const std::optional<Border> border = border_of(value);
      const auto* const literal = program[value].as<prim::Literal>();
      if (!border) return compute(value);
      return input(program[value].type, sizes(program[value].shape), *border,
                   literal != nullptr ? std::optional(literal->value.tensor) : std::nullopt);
    };
    values_.emplace(value, in_context([this] { return terms_.node; }, make));
  }
}

void Excerpt::begin(prim::ValueId value) {
  terms_.node = program_[value].origin < 0 ? node_ : program_.origins[program_[value].origin];
}

Laid Excerpt::compute(prim::ValueId value) {
  const prim::Instruction& instruction = program_[value];
  const Shape shape = sizes_(instruction.shape);
  if (const auto* const literal = instruction.as<prim::Literal>()) {
    const Tensor& tensor = literal->value.tensor;
    return constant(tensor.elements() == 0 ? Tensor(tensor.type(), shape) : tensor);
  }
  if (const auto* const known = instruction.as<prim::Sizes>())
    return constant(prim::tensor_of<int64_t>(instruction.type, shape, sizes_(known->elements)));
  std::vector<Operand> operands;
  operands.reserve(instruction.operands.size());
  for (const prim::ValueId id : instruction.operands) operands.push_back({values_.at(id), sizes_(program_[id].shape)});
  return translate(terms_, instruction, operands, sizes_);
}

Laid Excerpt::constant(const Tensor& tensor) {
  if (tensor.elements() != 1 || is_complex(tensor.type()))
    return input(tensor.type(), tensor.shape(), {row_major(tensor.shape().size())}, tensor);
  if (!is_float(tensor.type())) return {terms_.constant(tensor)};
  return {terms_.number(tensor.type(), prim::load_element<double>(tensor, 0))};
}

Laid Excerpt::input(DType type, const Shape& shape, Border border, std::optional<Tensor> constant) {
  const Term term = terms_.input(type, permuted(shape, border.order));
  if (border.order == kChannelsLast) terms_.mark_channels_last(term);
  Laid laid = Laid::in(term, border.order);
  (inputs_[term.id] = argument_of(term, std::move(border))).constant = std::move(constant);
  return laid;
}

size_t Excerpt::output(const Term& term, Border border) {
  if (border.order == kChannelsLast) terms_.mark_channels_last(term);
  outputs_.push_back(argument_of(term, std::move(border)));
  return terms_.output(term);
}

size_t Excerpt::add_output(prim::ValueId value, Border border) {
  begin(value);
  const Term term = terms_.whole(values_.at(value), sizes_(program_[value].shape), border.order);
  return output(term, std::move(border));
}

size_t Excerpt::add_compact_output(prim::ValueId value, const AxisOrder& order) {
  begin(value);
  return output(terms_.compact(values_.at(value), order), {order});
}

size_t Excerpt::add_fill(const Tensor& element, int64_t count, const std::string& node) {
  terms_.node = node;
  return output(terms_.broadcast(constant(element).term, {count}), {{0}});
}

std::optional<Term> Excerpt::term_of(prim::ValueId value) const {
  const auto found = values_.find(value);
  return found == values_.end() ? std::nullopt : std::optional(found->second.term);
}

KernelDescription Excerpt::finish(const kernel_json::Heading& heading) {
  kernel_json::Written written = terms_.finish(heading);
  KernelDescription kernel{.name = std::move(written.name),
                           .json = std::move(written.json),
                           .outputs = std::move(outputs_),
                           .nodes = std::move(written.nodes),
                           .nodes_by_address = std::move(written.nodes_by_address)};
  for (auto& [term, name] : written.inputs) kernel.inputs.emplace_back(inputs_.at(term)).tensor_name = std::move(name);
  for (size_t index = 0; index < kernel.outputs.size(); ++index)
    kernel.outputs[index].tensor_name = written.outputs[index];
  return kernel;
}

}  // namespace describing
}  // namespace fusewright
