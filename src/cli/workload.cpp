#include "cli/workload.h"

#include <charconv>

#include "base/check.h"
#include "formats/npy.h"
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

Feed read_given_inputs(const Workload& workload, const Signature& signature) {
  Feed feed;
  for (const std::string& text : workload.input_files) {
    const auto [name, file] = split_assignment(text, "--input NAME=FILE.npy");
    if (!feed.emplace(signature.input(name).name, read_npy(file)).second) fail("input '{}' is given twice", name);
  }
  if (!workload.input_folder.empty()) add_input_folder(workload.input_folder, signature, feed);
  return feed;
}

}  // namespace

Feed load_inputs(const Workload& workload, const Signature& signature) {
  const auto load = [&] {
    Feed feed = read_given_inputs(workload, signature);
    ShapesByName shapes;
    for (const std::string& text : workload.shapes) {
      const auto [name, shape] = split_assignment(text, "--shape NAME=1x128");
      if (feed.contains(name)) fail("input '{}' has both a file and a --shape", name);
      shapes[name] = parse_shape(shape);
    }
    for (const std::string& name : add_random_inputs(signature, shapes, feed)) {
      fmt::print(stderr, "input '{}' is seeded random data: {}\n", name, describe(feed.at(name)));
    }
    signature.check(feed);
    return feed;
  };
  return in_context([&] { return workload.model.string(); }, load);
}

}  // namespace fusewright::cli
