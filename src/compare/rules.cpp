#include "compare/rules.h"

#include <algorithm>

#include "base/text.h"

namespace fusewright::compare {
namespace {

using ascend::GraphOp;
using ascend::GraphOutput;
using ascend::Port;
using Names = std::vector<std::string>;

void remove_repeats(Names& names) {
  std::set<std::string> seen;
  std::erase_if(names, [&](const std::string& name) { return !seen.insert(name).second; });
}

const GraphOutput* output_of(const GraphOp* op, int64_t index) {
  if (op == nullptr || op->outputs.empty()) return nullptr;
  return &op->outputs[index >= 0 && index < std::ssize(op->outputs) ? index : 0];
}

bool is_marked(const GraphOp& op, std::string_view type, std::initializer_list<std::string_view> marks) {
  const auto has_mark = [&](const std::string& name) {
    return std::ranges::any_of(marks, [&](std::string_view mark) { return contains(name, mark); });
  };
  return !op.outputs.empty() &&
         std::ranges::all_of(op.outputs, [&](const GraphOutput& each) { return each.type == type; }) &&
         (has_mark(op.name) || std::ranges::any_of(*op.originals, has_mark));
}

bool quantises(const GraphOp& op) {
  return is_marked(op, "DT_INT8", {"_quant_layer", "/AscendQuant", "/AscendWeightQuant", ".quant", ".weight_quant"});
}

bool dequantises(const GraphOp& op) {
  return is_marked(op, "DT_FLOAT16",
                   {"_dequant_layer", "_anti_quant_layer", "/AscendDequant", "/AntiQuant", ".dequant", ".anti_quant"});
}

}  // namespace

ascend::GraphFile read_rule_file(const fs::path& path) {
  return with_status(Status::BadJson, [&] { return ascend::read_graph_file(path); });
}

Rules::Rules(const fs::path& path) : ops_(read_rule_file(path).ops) {
  for (GraphOp& op : ops_) {
    by_name_.emplace(op.name, &op);
    if (!op.originals) op.originals = Names{op.name};
  }
  make_groups();
  name_origins();
}

Rules::Rules(const CompareOptions& options)
    : Rules(options.fusion_rules.empty() ? options.quantisation_rules : options.fusion_rules) {
  mark_quantised_stretches();
  if (!options.fusion_rules.empty() && !options.quantisation_rules.empty())
    trace_through(Rules(options.quantisation_rules));
  if (!options.unfused_rules.empty()) rename_for(Rules(options.unfused_rules));
}

void Rules::make_groups() {
  groups_.clear();
  group_indices_.clear();
  std::map<std::pair<std::string, Names>, size_t> known;
  for (const GraphOp& op : ops_) {
    const std::pair key(op.l1_group, op.l1_group.empty() ? *op.originals : Names());
    const bool is_alone = key.first.empty() && key.second.empty();
    const size_t index = is_alone ? groups_.size() : known.emplace(key, groups_.size()).first->second;
    groups_.resize(std::max(groups_.size(), index + 1));
    groups_[index].push_back(&op);
    group_indices_.push_back(index);
  }
}

void Rules::name_origins() {
  for (GraphOp& op : ops_) {
    const Names& originals = *op.originals;
    for (GraphOutput& output : op.outputs) {
      if (!output.origin.op.empty()) continue;
      if (originals.empty() || originals == Names{op.name}) {
        if (!op.is_multiop || group_of(op).size() == 1) output.origin.op = op.name;
      } else if (originals.size() == 1 && group_of(op).size() == 1) {
        output.origin.op = originals.front();
      }
    }
  }
}

void Rules::mark_quantised_stretches() {
  Group ordered;
  for (const GraphOp& op : ops_) ordered.push_back(&op);
  std::ranges::sort(ordered, {}, [](const GraphOp* op) { return std::pair(op->id, op); });
  for (auto start = ordered.begin();
       (start = std::find_if(start, ordered.end(), [](auto* op) { return quantises(*op); })) != ordered.end();) {
    const auto end = std::find_if(start + 1, ordered.end(), [](auto* op) { return dequantises(*op); });
    if (end != ordered.end()) quantised_.insert(start + 1, end);
    start = end;
  }
}

void Rules::trace_through(const Rules& quantised) {
  for (GraphOp& op : ops_) {
    Names originals;
    for (const std::string& name : *op.originals) {
      const GraphOp* const source = quantised.find(name);
      const Names names = source != nullptr ? originals_of(quantised.group_of(*source)) : Names{name};
      originals.insert(originals.end(), names.begin(), names.end());
    }
    remove_repeats(originals);
    op.originals = originals;
    for (GraphOutput& output : op.outputs) {
      if (const auto* source = output_of(quantised.find(output.origin.op), output.origin.index))
        output.origin = source->origin;
    }
  }
  make_groups();
}

void Rules::rename_for(const Rules& unfused) {
  std::map<std::string, const GraphOp*> last_listing;
  for (const GraphOp& op : unfused.ops_) {
    for (const std::string& name : *op.originals) last_listing[name] = &op;
  }
  for (GraphOp& op : ops_) {
    for (std::string& name : *op.originals) {
      if (last_listing.contains(name)) name = last_listing.at(name)->name;
    }
    remove_repeats(*op.originals);
    for (GraphOutput& output : op.outputs) {
      if (!last_listing.contains(output.origin.op)) continue;
      const GraphOp& other = *last_listing.at(output.origin.op);
      const auto same = std::ranges::find(other.outputs, output.origin, &GraphOutput::origin);
      output.origin = {other.name, same == other.outputs.end() ? output.origin.index : same - other.outputs.begin()};
    }
  }
}

const GraphOp* Rules::find(const std::string& name) const {
  const auto found = by_name_.find(name);
  return found == by_name_.end() ? nullptr : found->second;
}

const GraphOutput* Rules::partner(const GraphOp& op, Slot slot) const {
  const GraphOp* source = &op;
  int64_t index = slot.index;
  const auto has_input = [&] { return index < std::ssize(source->inputs); };
  const auto step_back = [&] {
    const Port& port = source->inputs[index];
    source = find(port.op);
    index = port.index;
  };
  if (slot.role == Role::Input) {
    if (!has_input()) return nullptr;
    step_back();
  }
  // The count ends a cycle.
  for (size_t steps = 0; source != nullptr && steps < ops_.size(); ++steps) {
    if ((source->type != "Cast" && source->type != "TransData") || !has_input()) break;
    step_back();
  }
  const GraphOutput* const output = output_of(source, index);
  return output != nullptr && !output->origin.op.empty() ? output : nullptr;
}

bool Rules::is_incomparable(const GraphOp& op) const {
  const bool has_origin =
      std::ranges::any_of(op.outputs, [](const GraphOutput& each) { return !each.origin.op.empty(); });
  return quantised_.contains(&op) || (op.is_multiop && !has_origin && group_of(op).size() > 1);
}

Names originals_of(const Rules::Group& group) {
  Names names;
  for (const GraphOp* op : group) names.insert(names.end(), op->originals->begin(), op->originals->end());
  remove_repeats(names);
  return names;
}

bool is_quantised(const GraphOp& op, Role role) {
  if (role == Role::Output) return op.type == "AscendQuant";
  return op.type == "AscendDequant" || op.name.ends_with("AscendDequant") || op.name.ends_with("_dequant") ||
         op.name.ends_with("_dequant_layer");
}

}  // namespace fusewright::compare
