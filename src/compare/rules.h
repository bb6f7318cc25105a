#pragma once

#include <map>
#include <set>

#include "compare/commands.h"
#include "formats/ascend_graph.h"

namespace fusewright::compare {

/// Throws `Failure` if the file is malformed.
ascend::GraphFile read_rule_file(const fs::path& path);

/// Says which golden tensor stands for each tensor of my graph.
class Rules {
 public:
  /// Ops that came from the same ones. They point into the rules.
  using Group = std::vector<const ascend::GraphOp*>;

  /// My graph, with its origins carried through the options' other rule files.
  explicit Rules(const CompareOptions& options);
  Rules(const Rules&) = delete;
  Rules& operator=(const Rules&) = delete;

  const std::vector<Group>& groups() const { return groups_; }
  /// Null if there is none.
  const ascend::GraphOp* find(const std::string& name) const;
  const Group& group_of(const ascend::GraphOp& op) const { return groups_[group_indices_[&op - ops_.data()]]; }

  /// The output that describes the golden tensor; null if there is none.
  const ascend::GraphOutput* partner(const ascend::GraphOp& op, Slot slot) const;

  /// Whether it lies inside a quantised stretch, or is one part of an op, and so has nothing to be compared with.
  bool is_incomparable(const ascend::GraphOp& op) const;

 private:
  explicit Rules(const fs::path& path);
  void make_groups();
  void name_origins();
  void mark_quantised_stretches();
  void trace_through(const Rules& quantised);
  void rename_for(const Rules& unfused);

  std::vector<ascend::GraphOp> ops_;
  std::map<std::string, const ascend::GraphOp*> by_name_;
  std::vector<Group> groups_;
  std::vector<size_t> group_indices_;
  std::set<const ascend::GraphOp*> quantised_;
};

/// The names that a group's ops came from, each once.
std::vector<std::string> originals_of(const Rules::Group& group);
/// Whether the op's inputs, or outputs, are codes, which have no golden form.
bool is_quantised(const ascend::GraphOp& op, Role role);

}  // namespace fusewright::compare
