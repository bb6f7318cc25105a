#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "model/session.h"
#include "primitives/elements.h"

namespace fusewright {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

Model model_of(Graph graph, const Options& options = {}) {
  graph.opsets = {{"", 17}};
  return Model(std::make_shared<Session>("test", std::move(graph), options));
}

Tensor integer(int64_t value) { return prim::tensor_of<int64_t>(DType::Int64, {}, {&value, 1}); }

/// Gives the number of the last iteration of a loop.
Graph counting() {
  const auto body =
      std::make_shared<const Graph>(Graph{.inputs = {{"i"}, {"go"}, {"last"}}, .outputs = {{"go"}, {"i"}}});
  return {
      .inputs = {{"count", DType::Int64}},
      .outputs = {{"y"}},
      .nodes = {{.op = "Loop", .inputs = {"count", "", "count"}, .outputs = {"y"}, .attributes = {{"body", body}}}}};
}

TEST(Flow, ThePollStopsALoopAndLeavesTheModelUsable) {
  struct Interrupted {};
  int polls_left = 3;
  const Model model = model_of(counting(), {.poll = [&] {
                                 if (--polls_left == 0) throw Interrupted();
                               }});
  EXPECT_THROW(model.run({{"count", integer(INT64_MAX)}}), Interrupted);
  EXPECT_THAT(model.run({{"count", integer(5)}})[0].as<int64_t>(), ElementsAre(4));
}

TEST(Flow, TheSeedSettlesEveryRun) {
  const Graph graph{.outputs = {{"y"}},
                    .nodes = {{.op = "RandomNormal", .outputs = {"y"}, .attributes = {{"shape", Shape{4}}}}}};
  const auto two_runs = [&](uint64_t seed) {
    const Model model = model_of(graph, {.seed = seed});
    return std::array{prim::elements_of<double>(model.run(Feed())[0]), prim::elements_of<double>(model.run(Feed())[0])};
  };
  const auto runs = two_runs(1);
  EXPECT_EQ(runs, two_runs(1));
  EXPECT_NE(runs[0], runs[1]);
  EXPECT_NE(runs[0], two_runs(2)[0]);
}

TEST(Flow, ASequenceThatIsGivenOutOwnsEachItem) {
  const Model model = model_of({.inputs = {{"x", DType::Int64}},
                                .outputs = {{"y"}},
                                .nodes = {{.op = "SequenceConstruct", .inputs = {"x", "x"}, .outputs = {"y"}}}});
  const Tensor x = integer(7);
  const auto items = std::get<std::vector<Tensor>>(model.run_any({{"x", x}})[0]);
  ASSERT_EQ(items.size(), 2);
  items[0].as<int64_t>()[0] = 0;
  EXPECT_THAT(items[1].as<int64_t>(), ElementsAre(7));
  EXPECT_THAT(x.as<int64_t>(), ElementsAre(7));
  EXPECT_THAT([&] { model.run({{"x", x}}); }, ThrowsMessage<Error>(HasSubstr("only run_any gives")));
  EXPECT_THAT([&] { model.run_any({{"x", items}}); }, ThrowsMessage<Error>(HasSubstr("'x' is of the wrong kind")));
}

}  // namespace
}  // namespace fusewright
