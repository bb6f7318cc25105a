#include "cli/tune.h"

#include <utility>

#include "base/check.h"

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

}  // namespace

void tune_command(Workload workload, const TuneOptions& options) {
  require_writable(options.output, workload);
  workload.options.tuning = tuning_for(options, std::exchange(workload.options.plan, std::nullopt));
  const PrecisionPlan plan = compile(workload.model, workload.options).plan();
  plan.save(options.output);
  for (const std::string& warning : plan.check->warnings) fmt::print(stderr, "warning: {}\n", warning);
  fmt::print("{}\nwritten to {}\n", to_string(plan), options.output.string());
}

}  // namespace fusewright::cli
