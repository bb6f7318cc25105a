#pragma once

#include <deque>
#include <functional>
#include <span>
#include <unordered_map>

#include "graph/graph.h"

namespace fusewright::flow {

class HostCall;
/// Runs a node in C++, on values that stages have made.
using HostFunction = std::function<void(HostCall&)>;

/// What runs a node that we have no definition of.
struct ForeignOp {
  std::string engine;
  std::string reason;
  HostFunction run;
};
struct ForeignOps {
  std::unordered_map<const Node*, std::shared_ptr<const ForeignOp>> by_node;
  /// For a form of an op that lowering finds unsupported, given the types of the node's inputs. Null if nothing runs
  /// it.
  std::function<std::shared_ptr<const ForeignOp>(const Node&, const std::string& reason, std::span<const Port> inputs)>
      adopt;
};

/// A graph, or the body of a node, with its values numbered and their lifetimes known. Immutable once it is built.
class Region {
 public:
  static constexpr int kNone = -1;
  /// Each time that its node does.
  enum class Runs : uint8_t { Once, Repeatedly };

  /// A value. Its index is that of its slot in a frame; the graph's inputs come first, in order.
  struct Variable {
    std::string_view name;
    /// Its initializer, which for an input is only a default.
    const Constant* constant = nullptr;
    /// Whether it follows from constants alone. Each stage that reads such a value lowers it anew.
    bool is_constant = false;
    int producer = kNone;  ///< A step.
    int outer = kNone;     ///< The variable of the region around that it stands for.
    int last_use = kNone;  ///< A step, or their count if it must outlast them all.
    /// The output of the model that it is.
    std::optional<size_t> model_output;
  };

  struct Step {
    const Node* node;
    /// Variables, or `kNone` where omitted.
    std::vector<int> inputs;
    std::vector<int> outputs;
    /// What its regions read of this one.
    std::vector<int> captures;
    /// Those that no later step reads.
    std::vector<int> last_uses;
    bool is_constant = false;
    bool has_regions = false;
    /// If it is set, the node runs on the host wherever it cannot be lowered.
    HostFunction host;
    bool is_host_only = false;
    std::shared_ptr<const ForeignOp> foreign;
  };

  /// Throws `Error` for a host op with wrong attributes. The arguments must outlive it, and each node of the model must
  /// be either supported or foreign.
  Region(const Graph& model, const ForeignOps& foreign);
  Region(const Region&) = delete;
  Region& operator=(const Region&) = delete;

  const Graph& graph() const { return graph_; }
  const ForeignOps& foreign_ops() const { return foreign_; }
  /// Null for the model itself.
  const Region* outer() const { return outer_; }
  bool repeats() const { return runs_ == Runs::Repeatedly; }
  bool is_in_loop() const { return repeats() || (outer_ != nullptr && outer_->is_in_loop()); }
  /// Numbers each step, and the end, of all the regions of a model, below the model's `position_count`.
  size_t position(size_t step) const { return first_position_ + step; }
  size_t position_count() const { return position_count_; }

  const std::vector<Variable>& variables() const { return variables_; }
  const std::vector<Step>& steps() const { return steps_; }
  const std::vector<int>& outputs() const { return outputs_; }
  /// The variables whose values come from the frame around.
  const std::vector<int>& captures() const { return captures_; }
  /// The variable of a name that one of its nodes, or a region of one, reads.
  int find(std::string_view name) const { return by_name_.at(name); }

  /// For making the host function of the node that is being added. A body that runs once gives the node's outputs.
  const Region& add_body(const Graph& body, Runs runs);

 private:
  using OutputNumbers = std::vector<std::optional<size_t>>;
  Region(const Graph& graph, const ForeignOps& foreign, Region* outer, Runs runs, const OutputNumbers& model_outputs);

  Region& model() { return outer_ == nullptr ? *this : outer_->model(); }
  int define(Variable variable);
  /// Notes a use by the step that is being added.
  int use(std::string_view name);
  void add_step(const Node& node);

  const Graph& graph_;
  const ForeignOps& foreign_;
  Region* outer_;
  Runs runs_;
  size_t first_position_ = 0;
  size_t position_count_ = 0;
  std::vector<Variable> variables_;
  std::unordered_map<std::string_view, int> by_name_;
  std::unordered_map<std::string_view, size_t> model_outputs_;
  std::vector<Step> steps_;
  std::vector<int> outputs_;
  std::vector<int> captures_;
  std::deque<Node> expansions_;
  std::vector<std::unique_ptr<Region>> bodies_;
};

}  // namespace fusewright::flow
