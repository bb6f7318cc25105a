#include "flow/clusters/stage_compiler.h"

#include <numeric>
#include <set>
#include <utility>

#include "engines/reference/reference_engine.h"
#include "flow/clusters/oversight.h"
#include "flow/clusters/stand_in.h"
#include "flow/clusters/verdicts.h"

namespace fusewright::flow {
namespace {

std::unique_ptr<Executable> compile_program(const StageJob& job, Engine& engine, prim::Program program) {
  job.trace.after_pass("lower", [&] { return prim::to_string(program); });
  return engine.compile({job.model, std::move(program), job.precisions, job.region.is_in_loop()}, job.trace);
}

bool is_overseen(const Candidate& engine) {
  return engine.onnx_engine || engine.is_experimental || needs_screen(engine);
}

/// Whether the stage can go to the first engine as it is.
bool needs_no_cut(const StageJob& job, const prim::Program& program) {
  const Candidate& first = job.lineup.candidates.front();
  if (is_overseen(first) || first.limits != Clustering() || !job.lineup.placement.empty() || job.dump != nullptr)
    return false;
  return std::ranges::none_of(program.instructions, [&](const prim::Instruction& instruction) {
    return first.engine->instruction_refusal(instruction).has_value();
  });
}

/// Finds what crosses the border of each.
std::vector<Cut> cuts_of(const StageGraph& graph, std::vector<std::vector<int>> clusters, std::set<int> wanted) {
  std::vector<Cut> cuts;
  for (std::vector<int>& steps : clusters) {
    std::set<int> inputs;
    for (const int step : steps) {
      for (const int variable : graph.reads(step)) {
        if (graph.is_data(variable) && !std::ranges::binary_search(steps, graph.producer(variable)))
          inputs.insert(variable);
      }
    }
    wanted.insert(inputs.begin(), inputs.end());
    cuts.push_back({std::move(steps), {inputs.begin(), inputs.end()}});
  }
  for (Cut& cut : cuts) {
    for (const int step : cut.steps) {
      std::ranges::copy_if(graph.writes(step), std::back_inserter(cut.outputs),
                           [&](int variable) { return wanted.contains(variable) && graph.is_data(variable); });
    }
  }
  return cuts;
}

class StageCompiler {
 public:
  StageCompiler(const StageJob& job, const StageGraph& graph)
      : job_(job), graph_(graph), verdicts_(job.lineup, graph) {}

  CompiledStage compile() {
    // Each attempt that fails takes a step from an engine, so this ends.
    while (!compile_clusters()) continue;
    for (const prim::Value input : graph_.stage().values.inputs)
      pipeline_.buffers.push_back({input.type(), input.shape()});
    pipeline_.input_count = pipeline_.buffers.size();
    CompiledStage compiled;
    for (Piece& piece : pieces_) {
      PlacedCluster& placed =
          compiled.clusters.emplace_back(PlacedCluster{candidate(piece.engine).name, piece.cut.steps});
      for (const int step : placed.steps) placed.reasons.push_back(verdicts_.reason(step, piece.engine));
      add_part(std::move(piece));
    }
    for (const StageGraph::Output& output : graph_.outputs()) pipeline_.outputs.push_back(buffer_of(output));
    compiled.executable = join(std::move(pipeline_), job_.pool);
    return compiled;
  }

 private:
  struct Piece {
    int engine;
    Cut cut;
    /// The same, with the outputs that are only there to be screened.
    Cut screened;
    std::unique_ptr<Executable> executable;
    /// What the executable takes: variables, and then the keys of random nodes.
    std::vector<int> inputs;
    std::vector<const Node*> random_nodes;
  };

  const Candidate& candidate(int engine) const { return job_.lineup.candidates[engine]; }

  /// False if an engine has declined its cluster.
  bool compile_clusters() {
    std::set<int> wanted;
    for (const auto& [value, variable] : graph_.outputs()) {
      const std::vector<int> sources = variable == Region::kNone ? graph_.sources(value) : std::vector{variable};
      wanted.insert(sources.begin(), sources.end());
    }
    // What an earlier attempt has compiled serves again, if it is cut in the same way.
    std::map<int, Piece> earlier;
    for (Piece& piece : std::exchange(pieces_, {})) {
      if (piece.executable) earlier[piece.cut.steps[0]] = std::move(piece);
    }
    std::vector<std::vector<int>> clusters;
    for (auto& [engine, steps] : verdicts_.clusters()) {
      pieces_.push_back({engine});
      clusters.push_back(std::move(steps));
    }
    for (size_t index = 0; Cut& cut : cuts_of(graph_, std::move(clusters), std::move(wanted))) {
      Piece& piece = pieces_[index++];
      piece.cut = std::move(cut);
      const auto same = earlier.find(piece.cut.steps[0]);
      if (same != earlier.end() && same->second.engine == piece.engine && same->second.cut.steps == piece.cut.steps &&
          same->second.cut.outputs == piece.cut.outputs)
        piece = std::move(same->second);
    }

    // Engine by engine, since what one declines changes the clusters of those after it.
    for (int engine = 0; engine < std::ssize(job_.lineup.candidates); ++engine) {
      bool is_declined = false;
      for (Piece& piece : pieces_) {
        if (piece.engine != engine || piece.executable) continue;
        if (const std::optional<std::string> reason = try_to_compile(piece)) {
          blame(piece, *reason);
          is_declined = true;
        }
      }
      if (is_declined) return false;
    }
    return true;
  }

  /// Gives the reason if the engine declines.
  std::optional<std::string> try_to_compile(Piece& piece) {
    job_.settings.poll();
    const Candidate& engine = candidate(piece.engine);
    piece.screened = piece.cut;
    Screen screen = plan_screen(graph_, piece.screened, engine);
    ProgramForm lowered = as_program(graph_, piece.screened);
    piece.inputs = piece.cut.inputs;
    piece.random_nodes = lowered.random_nodes;
    try {
      if (engine.engine) {
        piece.executable = compile_program(job_, *engine.engine, lowered.program);
      } else {
        const OnnxForm form = onnx_form(piece);
        piece.inputs = form.inputs;
        piece.executable = compile_onnx(engine, graph_, piece.screened, form, job_.precisions, job_.settings);
      }
    } catch (const Declined& refusal) {
      return refusal.what();
    }
    if (is_overseen(engine)) add_oversight(piece, lowered.program, std::move(screen));
    return std::nullopt;
  }

  void add_oversight(Piece& piece, const prim::Program& program, Screen screen) const {
    const Candidate& engine = candidate(piece.engine);
    Border border(graph_, piece.cut.inputs, piece.screened.outputs);
    border.inputs.insert(border.inputs.end(), piece.random_nodes.size(), {DType::UInt64, {}});
    std::vector<std::string> nodes;
    nodes.reserve(piece.cut.steps.size());
    for (const int step : piece.cut.steps) nodes.push_back(graph_.step(step).node->label());
    piece.executable =
        oversee(std::move(piece.executable), {.engine = engine.name,
                                              .nodes = std::move(nodes),
                                              .border = std::move(border),
                                              .screen = std::move(screen),
                                              .stand_in = make_stand_in(job_.model, program, job_.settings.threads),
                                              .takes_declined_calls = job_.lineup.candidates.size() > 1,
                                              .reference = engine.is_experimental ? on_reference(program) : nullptr,
                                              .has_short_floats = has_short_floats(program)});
  }

  std::unique_ptr<Executable> on_reference(prim::Program program) const {
    Trace silent;
    return make_reference_engine(job_.settings.threads)->compile({job_.model, std::move(program)}, silent);
  }

  OnnxForm onnx_form(const Piece& piece) const {
    return as_onnx(graph_, piece.screened, [&](int step) { return !refusal(candidate(piece.engine), graph_, step); });
  }

  /// Tries one step of each op, types and attributes alone, and takes those that fail from the engine; or the whole
  /// cluster, if none does.
  void blame(const Piece& declined, const std::string& reason) {
    const std::vector<int>& steps = declined.cut.steps;
    std::map<std::string, std::optional<std::string>> by_form;
    bool is_found = false;
    for (const int step : steps) {
      std::string form = graph_.step(step).node->op;
      for (const int variable : graph_.reads(step)) form += name_of(graph_.value(variable).type());
      for (const auto& [name, value] : graph_.step(step).node->attributes) form += name;
      const auto [verdict, is_new] = by_form.try_emplace(std::move(form));
      if (is_new && steps.size() > 1) {
        const std::vector<int> outputs = graph_.writes(step);
        Piece alone{declined.engine, cuts_of(graph_, {{step}}, {outputs.begin(), outputs.end()})[0]};
        verdict->second = try_to_compile(alone);
      }
      if (verdict->second) verdicts_.refuse(step, declined.engine, *verdict->second);
      is_found |= verdict->second.has_value();
    }
    if (is_found) return;
    for (const int step : steps) verdicts_.refuse(step, declined.engine, reason);
  }

  void add_part(Piece piece) {
    // What is compiled again to be described has been written already.
    if (job_.dump != nullptr && !job_.precisions.keeps_derivation)
      piece.executable =
          job_.dump->add(candidate(piece.engine).name, onnx_form(piece).model, std::move(piece.executable));
    Pipeline::Part part{std::move(piece.executable), buffers_of(piece.inputs), buffers_of(piece.screened.outputs)};
    for (const int variable : piece.cut.outputs) part.names.push_back(graph_.name(variable));
    const std::vector<LoweredStage::Input>& inputs = graph_.stage().inputs;
    for (const Node* const node : piece.random_nodes) {
      const auto key = std::ranges::find(inputs, node, &LoweredStage::Input::random_node);
      part.inputs.push_back(static_cast<int>(key - inputs.begin()));
    }
    pipeline_.parts.push_back(std::move(part));
  }

  int add_buffer(prim::Value value) {
    const int buffer = static_cast<int>(pipeline_.buffers.size());
    pipeline_.buffers.push_back({value.type(), value.shape()});
    if (!graph_.is_data(value)) pipeline_.known.emplace(buffer, as_program(graph_, value));
    return buffer;
  }

  int buffer_of(int variable) {
    const prim::Value value = graph_.value(variable);
    if (graph_.is_data(value) && graph_.producer(variable) == Region::kNone)
      return value.instruction().as<prim::Input>()->index;
    const auto [buffer, is_new] = buffers_.try_emplace(variable);
    if (is_new) buffer->second = add_buffer(value);
    return buffer->second;
  }

  std::vector<int> buffers_of(std::vector<int> variables) {
    for (int& variable : variables) variable = buffer_of(variable);
    return variables;
  }

  /// No engine gives a value from inside a node, so the interpreter computes that again.
  int buffer_of(const StageGraph::Output& output) {
    if (output.variable != Region::kNone) return buffer_of(output.variable);
    const int buffer = add_buffer(output.value);
    if (!graph_.is_data(output.value)) return buffer;
    const std::vector<int> sources = graph_.sources(output.value);
    std::vector<int> inputs(pipeline_.input_count);
    std::iota(inputs.begin(), inputs.end(), 0);
    for (const int source : sources) inputs.push_back(buffer_of(source));
    pipeline_.parts.push_back({on_reference(as_program(graph_, output.value, sources)), inputs, {buffer}});
    return buffer;
  }

  const StageJob& job_;
  const StageGraph& graph_;
  Verdicts verdicts_;
  std::vector<Piece> pieces_;
  Pipeline pipeline_;
  std::unordered_map<int, int> buffers_;  // By variable.
};

CompiledStage compile_for_engines(const StageJob& job, LoweredStage& stage, prim::Program program) {
  if (!needs_no_cut(job, program)) {
    CompiledStage compiled = StageCompiler(job, StageGraph(job.model, job.region, stage, program)).compile();
    stage.values = {};
    return compiled;
  }
  stage.values = {};
  const Candidate& first = job.lineup.candidates.front();
  CompiledStage compiled{compile_program(job, *first.engine, std::move(program)), {{first.name}}};
  for (size_t step = stage.first; step < stage.end; ++step) {
    if (!job.region.steps()[step].is_constant) compiled.clusters[0].steps.push_back(static_cast<int>(step));
  }
  return compiled;
}

}  // namespace

CompiledStage compile_stage(const StageJob& job, LoweredStage& stage, prim::Program program) {
  if (!job.settings.architecture) return compile_for_engines(job, stage, std::move(program));
  CompiledStage compiled = compile_for_engines(job, stage, program);
  compiled.executable =
      without_gpu(std::move(compiled.executable), make_stand_in(job.model, std::move(program), job.settings.threads));
  return compiled;
}

}  // namespace fusewright::flow
