#include "formats/model_file.h"
#include "fusewright/fusewright.h"
#include "model/explain.h"
#include "model/explain_page.h"
#include "model/open_session.h"
#include "model/random_inputs.h"

namespace fusewright {

const std::string& Model::source() const { return session_->source(); }
const std::vector<TensorInfo>& Model::inputs() const { return session_->signature().inputs(); }
const std::vector<TensorInfo>& Model::optional_inputs() const { return session_->signature().optional_inputs(); }
const std::vector<TensorInfo>& Model::outputs() const { return session_->signature().outputs(); }
int64_t Model::variant_count() const { return session_->variant_count(); }

Metadata Model::metadata() const {
  const Graph& graph = session_->graph();
  const ModelDescription& about = graph.about;
  return {.producer = about.producer,
          .graph_name = about.graph_name,
          .domain = about.domain,
          .description = about.description,
          .graph_description = about.graph_description,
          .version = about.version,
          .custom = graph.metadata};
}

PrecisionPlan Model::plan() const {
  return session_->naming_source([&] { return session_->plan(); });
}

std::vector<Tensor> Model::run(const Feed& feed) const {
  return session_->naming_source([&] { return session_->run(session_->signature().check(feed)); });
}

std::vector<Tensor> Model::run(std::span<const Tensor> inputs) const {
  return session_->naming_source([&] { return session_->run(session_->signature().check(inputs)); });
}

std::vector<AnyValue> Model::run_any(const AnyFeed& feed) const {
  return session_->naming_source([&] { return session_->run_any(session_->signature().check(feed)); });
}

std::string Model::explain(const Feed& feed) const {
  return session_->naming_source([&] { return explain_call(*session_, session_->signature().check(feed)); });
}

std::string Model::explain() const {
  Feed feed;
  session_->naming_source([&] { add_random_inputs(session_->signature(), session_->last_shapes(), feed); });
  return explain(feed) + "The inputs were seeded random data.\n";
}

std::string Model::explain_html(const std::optional<Feed>& feed) const {
  return session_->naming_source([&] {
    Feed inputs = feed.value_or(Feed());
    if (!feed) add_random_inputs(session_->signature(), session_->last_shapes(), inputs);
    return explain_page(*session_, measure_call(*session_, session_->signature().check(inputs)));
  });
}

Model compile(const std::filesystem::path& path, const Options& options) { return Model(open_session(path, options)); }

Model compile_bytes(std::string bytes, const Options& options) {
  const auto source = [] { return std::string("<bytes>"); };
  return Model(open_session(source(), in_context(source, [&] { return read_model_bytes(std::move(bytes)); }), options));
}

}  // namespace fusewright
