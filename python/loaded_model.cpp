#include "loaded_model.h"

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <algorithm>

#include "arrays.h"
#include "built_graph.h"
#include "formats/model_file.h"
#include "interrupts.h"
#include "model/engine_choice.h"
#include "model/open_session.h"

namespace nb = nanobind;

namespace fusewright::python {
namespace {

/// Calls `visit(name, member)` for each option that a pickle carries as it is. One that it lacks keeps its default.
template <class SomeOptions, class Visit>
void for_each_carried(SomeOptions& options, const Visit& visit) {
  visit("threads", options.threads);
  visit("engines", options.engines);
  visit("device", options.device);
  visit("rewrite_limit", options.rewrite_limit);
  visit("in_place", options.in_place);
  visit("plan", options.plan);
  visit("seed", options.seed);
  visit("cache", options.cache);
  visit("cache_dir", options.cache_dir);
  visit("fallback", options.fallback);
  visit("engine_options", options.engine_options);
  visit("cluster_minimum_nodes", options.clustering.minimum_nodes);
  visit("cluster_maximum_nodes", options.clustering.maximum_nodes);
  visit("cluster_max_iteration", options.clustering.max_iteration);
  visit("cluster_ignore_pipeline", options.clustering.ignore_pipeline);
}

nb::dict to_dict(const Options& options) {
  nb::dict entries;
  for_each_carried(options, [&](const char* name, const auto& member) { entries[name] = member; });
  if (options.precision) entries["precision"] = name_of(*options.precision);
  return entries;
}

Options to_options(const nb::dict& entries) {
  Options options;
  for_each_carried(options, [&]<class Member>(const char* name, Member& member) {
    if (entries.contains(name)) member = nb::cast<Member>(entries[name]);
  });
  if (entries.contains("precision")) options.precision = parse_precision(nb::cast<std::string>(entries["precision"]));
  return options;
}

void adopt_plan(Options& options, const Session& session) {
  options.plan = session.plan();
  options.precision.reset();
  options.tuning.reset();
  options.calibration.reset();
  options.example.clear();
}

bool are_tensors(const std::vector<TensorInfo>& infos) {
  return std::ranges::none_of(infos, [](const TensorInfo& info) { return info.is_sequence || info.is_optional; });
}

}  // namespace

LoadedModel::LoadedModel(nb::handle source, Options options) : LoadedModel(open(source, std::move(options))) {}

LoadedModel::LoadedModel(const nb::tuple& state) : LoadedModel(open(state)) {}

LoadedModel::LoadedModel(Opened opened)
    : opened_(std::move(opened)),
      model_(opened_.session),
      has_only_tensors_(are_tensors(model_.inputs()) && are_tensors(model_.outputs())) {
  for (const TensorInfo& input : model_.inputs()) input_names_.push_back(to_text(input.name));
}

template <class Read>
LoadedModel::Opened LoadedModel::open(const std::string& source, const Read& read, Options options) {
  options.poll = poll_python;
  std::shared_ptr<Session> session = without_gil([&] { return open_session(source, read(), options); });
  if (options.tuning || options.calibration || asks_for_choice(options)) adopt_plan(options, *session);

  return {std::move(session), std::move(options)};
}

LoadedModel::Opened LoadedModel::open(nb::handle source, Options options) {
  if (nb::isinstance<nb::bytes>(source)) {
    const auto name = [] { return std::string("<bytes>"); };
    const auto parse = [bytes = view_bytes(source)] { return read_model_bytes(std::string(bytes)); };
    return open(name(), [&] { return in_context(name, parse); }, std::move(options));
  }
  if (nb::isinstance<BuiltGraph>(source)) {
    const auto& built = nb::cast<const BuiltGraph&>(source);
    return open(built.name, [&] { return built.graph; }, std::move(options));
  }
  std::filesystem::path path;
  if (!nb::try_cast(source, path)) {
    throw nb::type_error(fmt::format("expected a path or bytes, given {}", nb::inst_name(source).c_str()).c_str());
  }
  return open(path.string(), [&] { return read_model_file(path); }, std::move(options));
}

LoadedModel::Opened LoadedModel::open(const nb::tuple& state) {
  if (state.size() != 5) fail("this is not the pickle of a model");
  std::vector<std::string_view> external_files;
  for (const nb::handle file : nb::cast<nb::list>(state[2])) external_files.push_back(view_bytes(file));
  const auto read = [&, model = view_bytes(state[1]), locations = nb::cast<std::map<std::string, size_t>>(state[3])] {
    return read_model_bytes(std::string(model), {{external_files.begin(), external_files.end()}, locations});
  };
  return open(nb::cast<std::string>(state[0]), read, to_options(nb::cast<nb::dict>(state[4])));
}

bool LoadedModel::is_in_int8() const {
  const PrecisionPlan& plan = opened_.session->policy().plan();
  return plan.layers.empty() && (plan.other_layers == Precision::Int8 || plan.other_layers == Precision::Int8Static);
}

void LoadedModel::replace(Model model) {
  model_ = std::move(model);
  opened_.session = model_.session();
  adopt_plan(opened_.options, *opened_.session);
}

nb::tuple LoadedModel::state() const {
  const Graph& graph = opened_.session->graph();
  nb::list files;
  for (const Constant& content : graph.content) {
    if (content.file != nullptr) content.file->require_unchanged();
    files.append(nb::bytes(content.tensor.data(), content.tensor.bytes()));
    content.release_pages();
  }
  const nb::object model = files.attr("pop")(0);
  return nb::make_tuple(to_text(model_.source()), model, files, graph.external_locations, to_dict(opened_.options));
}

}  // namespace fusewright::python
