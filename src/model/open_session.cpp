#include "model/open_session.h"

#include "formats/model_file.h"
#include "graph/content_hash.h"
#include "model/calibrator.h"
#include "model/engine_choice.h"
#include "model/plan_layers.h"
#include "model/tuner.h"

namespace fusewright {
namespace {

void require_own_plan(const Graph& graph, const PrecisionPlan& plan) {
  const std::string hash = content_hash(graph);
  if (plan.model_hash == hash) {
    require_known_layers(graph, plan);
    return;
  }
  fail("the plan{} belongs to another model: it is for {}, but this file with its external data is {}; tune again",
       plan.source.empty() ? "" : " '" + plan.source + "'", plan.model_hash, hash);
}

}  // namespace

std::shared_ptr<Session> open_session(const std::string& source, Graph graph, Options options) {
  const auto open = [&] {
    if ((options.precision && options.plan) || (options.tuning && (options.precision || options.plan))) {
      fail("give only one of a precision, a plan and a tolerance");
    }
    if (!options.in_place) graph.assigned_inputs.clear();
    if (options.plan) require_own_plan(graph, *options.plan);
    if (options.calibration) {
      const Precision precision = options.precision.value_or(Precision::Int8);
      if (options.plan || options.tuning || (precision != Precision::Int8 && precision != Precision::Int8Static)) {
        fail("a calibration table is for int8, and goes with no other precision, plan or tolerance");
      }
      options.plan = plan_from_table(graph, *options.calibration);
    } else if (options.precision == Precision::Int8Static) {
      fail("int8-static needs a calibration table: calibrate the model in int8 first");
    }
    const bool chooses = asks_for_choice(options) && (!options.plan || options.plan->engines.empty());
    if (chooses) options.engines = {"native"};
    if (options.tuning) options.plan = tune(graph, options);
    if (chooses) options.plan = choose_engines(graph, options);
    return std::make_shared<Session>(source, std::move(graph), options);
  };
  return in_context([&] { return source; }, open);
}

std::shared_ptr<Session> open_session(const std::filesystem::path& path, const Options& options) {
  return open_session(path.string(), read_model_file(path), options);
}

}  // namespace fusewright
