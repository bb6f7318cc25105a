#include "cli/tune.h"

#include <utility>

#include "base/check.h"
#include "base/terminal.h"
#include "formats/model_file.h"
#include "model/engine_choice.h"
#include "model/tuner.h"

namespace fusewright::cli {
namespace {

Tuning tuning_for(const TuneOptions& options, const std::optional<PrecisionPlan>& earlier) {
  Tuning tuning;
  if (!options.samples.empty()) tuning.samples = options.samples;
  if (options.tolerance) {
    tuning.tolerance = *options.tolerance;
  } else if (earlier && earlier->check && !earlier->check->custom_metric) {
    tuning.tolerance = earlier->check->tolerance;
  } else {
    fail("tune needs a --tolerance, or a --plan to take it from");
  }
  if (earlier && options.pins.empty()) {
    for (const auto& [label, layer] : earlier->layers) {
      if (layer.pinned) tuning.pins[label] = layer.precision;
    }
  }
  for (const std::string& text : options.pins) {
    const size_t equals = text.rfind('=');
    if (equals == std::string::npos) fail("expected --pin NODE=PRECISION, given '{}'", text);
    tuning.pins[text.substr(0, equals)] = parse_precision(text.substr(equals + 1));
  }
  return tuning;
}

Feed typical_sample(const Workload& workload, const std::filesystem::path& folder) {
  return typical_feed(gather_samples({.samples = folder}, Signature(read_model_file(workload.model))));
}

}  // namespace

void tune_command(Workload workload, const TuneOptions& options) {
  require_writable(options.output, workload);
  const std::optional<PrecisionPlan> earlier = std::exchange(workload.options.plan, std::nullopt);
  if (asks_for_choice(workload.options) && !options.tolerance && !earlier && options.pins.empty()) {
    if (!options.samples.empty()) workload.options.example = typical_sample(workload, options.samples);
  } else {
    workload.options.tuning = tuning_for(options, earlier);
  }
  const PrecisionPlan plan = compile(workload.model, workload.options).plan();
  plan.save(options.output);
  if (plan.check) {
    for (const std::string& warning : plan.check->warnings) remark("warning: " + warning);
  }
  fmt::print("{}\nwritten to {}\n", to_string(plan), options.output.string());
}

}  // namespace fusewright::cli
