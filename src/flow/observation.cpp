#include "flow/observation.h"

namespace fusewright::flow {

std::vector<KernelProfile> Observation::kernels() const {
  std::vector<KernelProfile> kernels;
  for (const auto& [total, runs] : rows_) {
    kernels.push_back(total);
    if (runs > 1) kernels.back().description += fmt::format(", {} times", runs);
  }
  return kernels;
}

PrecisionByLayer Observation::layers() const {
  PrecisionByLayer all;
  for (const std::shared_ptr<const Binding>& binding : bindings_) {
    // A layer that lies in several stages counts as lowered if a part of it is.
    for (const auto& [label, precision] : binding->variant->layers()) {
      if (precision != Precision::Float32 || !all.contains(label)) all[label] = precision;
    }
  }
  return all;
}

void Observation::add(const std::shared_ptr<const Binding>& binding, std::vector<KernelProfile> kernels) {
  const Variant* const variant = binding->variant.get();
  if (variants_.insert(variant).second) bindings_.push_back(binding);
  for (size_t index = 0; index < kernels.size(); ++index) add_row(variant, index, std::move(kernels[index]));
}

void Observation::add(const Region::Step& host_step, double seconds) {
  if (!row_numbers_.contains({&host_step, 0})) host_steps_.push_back(&host_step);
  const std::string runner = host_step.foreign != nullptr ? host_step.foreign->engine : "host";
  add_row(&host_step, 0,
          {.description = runner + " " + host_step.node->op, .nodes = {host_step.node->label()}, .seconds = seconds});
}

void Observation::add_row(const void* source, size_t index, KernelProfile kernel) {
  const auto [number, is_new] = row_numbers_.try_emplace({source, index}, rows_.size());
  if (is_new) {
    rows_.push_back({std::move(kernel), 1});
    return;
  }
  auto& [total, runs] = rows_[number->second];
  ++runs;
  total.operations += kernel.operations;
  total.activation_bytes += kernel.activation_bytes;
  // The weights count once, since they may stay in cache from one run to the next.
  total.seconds += kernel.seconds;
  for (const auto& [label, seconds] : kernel.layer_seconds) total.layer_seconds[label] += seconds;
}

}  // namespace fusewright::flow
