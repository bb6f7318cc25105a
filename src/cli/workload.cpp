#include "cli/workload.h"

#include <algorithm>
#include <charconv>

#include "base/check.h"
#include "base/terminal.h"
#include "formats/model_file.h"
#include "formats/npy.h"
#include "model/engine_choice.h"
#include "model/random_inputs.h"
#include "model/sample_files.h"

namespace fusewright::cli {
namespace {

struct Assignment {
  std::string name;
  std::string value;
};

Assignment split_assignment(const std::string& text, std::string_view expected) {
  const size_t equals = text.find('=');
  if (equals == std::string::npos) fail("expected {}, given '{}'", expected, text);
  return {text.substr(0, equals), text.substr(equals + 1)};
}

/// Sizes joined by "x"; none for a scalar.
Shape parse_shape(std::string_view text) {
  Shape shape;
  for (const char* next = text.begin(); next != text.end();) {
    const bool separated = shape.empty() || *next++ == 'x';
    const auto [end, error] = std::from_chars(next, text.end(), shape.emplace_back());
    if (!separated || error != std::errc() || shape.back() < 0) fail("expected a shape like 1x128, given '{}'", text);
    next = end;
  }
  return shape;
}

ItemsByName read_input_files(const Workload& workload, const Signature& signature) {
  ItemsByName given;
  for (const std::string& text : workload.input_files) {
    const auto [name, file] = split_assignment(text, "--input NAME=FILE.npy");
    if (!signature.input(name).is_sequence && given.contains(name)) fail("input '{}' is given twice", name);
    given[name].push_back(read_npy(file));
  }
  return workload.input_folder.empty() ? given : read_input_folder(workload.input_folder, signature, given);
}

/// Gives the names of those that are random.
std::vector<std::string> add_other_inputs(const Workload& workload, const Signature& signature, Feed& feed) {
  ShapesByName shapes;
  for (const std::string& text : workload.shapes) {
    const auto [name, shape] = split_assignment(text, "--shape NAME=1x128");
    if (feed.contains(name)) fail("input '{}' has both a file and a --shape", name);
    shapes[name] = parse_shape(shape);
  }
  return add_random_inputs(signature, shapes, feed);
}

}  // namespace

AnyFeed load_any_inputs(const Workload& workload, const Signature& signature, std::vector<std::string>* random) {
  const auto load = [&] {
    ItemsByName given = read_input_files(workload, signature);
    Feed firsts = first_items(given);
    for (const std::string& name : add_other_inputs(workload, signature, firsts)) {
      remark(fmt::format("input '{}' is seeded random data: {}", name, describe(firsts.at(name))));
      if (random != nullptr) random->push_back(name);
    }
    AnyFeed feed;
    for (const auto& [name, first] : firsts) {
      const std::vector<Tensor>& items = given.try_emplace(name, 1, first).first->second;
      feed.emplace(name, signature.input(name).is_sequence ? AnyValue(items) : AnyValue(first));
    }
    signature.check(feed);
    return feed;
  };
  return in_context([&] { return workload.model.string(); }, load);
}

Feed load_inputs(const Workload& workload, const Signature& signature) {
  Feed feed;
  for (const auto& [name, value] : load_any_inputs(workload, signature)) {
    const auto* const tensor = std::get_if<Tensor>(&value);
    if (tensor == nullptr) {
      fail("{}: input '{}' is a sequence, which this command does not take", workload.model.string(), name);
    }
    feed.emplace(name, *tensor);
  }
  return feed;
}

bool needs_python(const Options& options) {
  const auto is_own = [](const std::string& engine) { return engine == "native" || engine == "reference"; };
  return !std::ranges::all_of(options.plan && !options.plan->engines.empty() ? options.plan->engines : options.engines,
                              is_own);
}

void set_example(Workload& workload) {
  if (!asks_for_choice(workload.options)) return;
  const Signature signature(read_model_file(workload.model));
  Feed& example = workload.options.example;
  in_context([&] { return workload.model.string(); },
             [&] {
               for (const auto& [name, items] : read_input_files(workload, signature))
                 example.emplace(name, items.front());
               add_other_inputs(workload, signature, example);
             });
}

void set_engine_option(const std::string& text, Options& options) {
  constexpr std::string_view kExpected = "--engine-option ENGINE.NAME=VALUE";
  const auto [key, value] = split_assignment(text, kExpected);
  const size_t dot = key.find('.');
  if (dot == std::string::npos) fail("expected {}, given '{}'", kExpected, text);
  options.engine_options[key.substr(0, dot)][key.substr(dot + 1)] = value;
}

void require_writable(const std::filesystem::path& output, const Workload& workload) {
  std::error_code absent;
  if (!is_directory(absolute(output).parent_path())) fail("cannot write '{}': no such folder", output.string());
  if (equivalent(output, workload.model, absent)) fail("cannot write '{}': it is the model", output.string());
}

}  // namespace fusewright::cli
