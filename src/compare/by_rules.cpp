#include <algorithm>

#include "base/text.h"
#include "compare/alignment.h"
#include "compare/output.h"
#include "compare/pairing.h"
#include "compare/rules.h"

namespace fusewright::compare {
namespace {

using ascend::GraphOp;
using ascend::GraphOutput;
using Op = DumpFolder::Op;

/// The ids that `--range` or `--select` pick.
class Selection {
 public:
  Selection(const CompareOptions& options, const Rules& rules) {
    for (const Rules::Group& group : rules.groups()) {
      for (const GraphOp* op : group) last_ = std::max(last_, op->id);
    }
    if (options.range) parse_range(*options.range);
    if (options.selection) parse_list(*options.selection);
  }

  bool picks(const GraphOp* op) const {
    if (!ids_.empty()) return ids_.contains(op->id);
    return step_ == 0 || op->id == last_ || (op->id >= first_ && op->id < last_ && (op->id - first_) % step_ == 0);
  }

 private:
  void parse_range(const std::string& text) {
    const std::vector<std::string_view> fields = split(text, ",");
    const auto field = [&](size_t index, int64_t usual) {
      const auto number = fields.size() != 3 ? std::nullopt : fields[index].empty() ? usual : to_number(fields[index]);
      if (!number) refuse(Status::BadArgument, "--range must be like 1,-1,2 for start, end and step, not '{}'", text);
      return *number;
    };
    const int64_t most = last_;
    first_ = field(0, 1);
    last_ = field(1, -1) == -1 ? most : field(1, -1);
    step_ = field(2, 1);
    if (first_ < 1 || first_ > last_ || last_ > most || step_ < 1 || step_ >= most) {
      refuse(Status::OutOfRange, "--range needs 1 <= start <= end <= {0} and 1 <= step < {0}", most);
    }
  }

  void parse_list(const std::string& text) {
    for (const std::string_view field : split(text, ",")) {
      const std::optional<int64_t> id = to_number(field);
      if (!id || id < 0) refuse(Status::BadArgument, "--select must be a list of ids such as 1,4,5, not '{}'", text);
      if (id <= last_) ids_.insert(*id);
    }
    if (ids_.empty()) refuse(Status::BadArgument, "--select names no op; the largest id is {}", last_);
  }

  int64_t first_ = 0, last_ = 0, step_ = 0;
  std::set<int64_t> ids_;
};

std::string my_names(const Rules::Group& group, std::string_view separator) {
  std::vector<std::string_view> names;
  for (const GraphOp* op : group) names.emplace_back(op->name);
  return fmt::to_string(fmt::join(names, separator));
}

std::string golden_names(const Rules::Group& group, std::string_view separator) {
  const std::vector<std::string> names = originals_of(group);
  return names.empty() ? "*" : fmt::to_string(fmt::join(names, separator));
}

/// Finds and reads tensors as the rules direct.
class RuleReader {
 public:
  /// What was dumped of one of my ops.
  struct Dumped {
    const GraphOp& op;
    const Op& files;
    ascend::Dump dump;  ///< Empty for a framework's tensor.
  };

  explicit RuleReader(const Sides& sides) : sides_(sides), rules_(sides.options) {}

  const Rules& rules() const { return rules_; }

  Dumped open(const GraphOp& op, const Op& files) const {
    return {op, files, sides_.mine.holds_dumps() ? sides_.mine.load(files) : ascend::Dump()};
  }

  int64_t count(const Dumped& dumped, Role role) const {
    if (dumped.files.first().kind == DumpFile::Kind::Device) return std::ssize(records_of(dumped.dump, role));
    return role == Role::Output && dumped.files.output(0) != nullptr ? 1 : 0;
  }

  StoredTensor mine(const Dumped& dumped, Slot slot) const {
    if (dumped.files.first().kind != DumpFile::Kind::Device) {
      if (slot.index < 0 || slot.index >= count(dumped, slot.role))
        refuse(Status::OutOfRange, "only output 0 was dumped");
      return sides_.mine.load(*dumped.files.output(0));
    }
    if (slot.role == Role::Input && sides_.mine.is_sliced(dumped.files) && slot.index >= 0 &&
        slot.index < std::ssize(dumped.op.inputs)) {
      // A slice saw only a part of what its producer wrote.
      const ascend::Port& port = dumped.op.inputs[slot.index];
      if (const Op* const producer = sides_.mine.find(port.op)) {
        return tensor_at(sides_.mine.load(*producer), {Role::Output, port.index}, producer->first().path);
      }
    }
    return tensor_at(dumped.dump, slot, dumped.files.first().path);
  }

  /// Null if there is none.
  const DumpFile* golden_file(const GraphOutput* partner) const {
    const Op* const op = partner != nullptr ? sides_.golden.find(partner->origin.op) : nullptr;
    if (op == nullptr) return nullptr;
    return op->first().kind == DumpFile::Kind::Device ? &op->first() : op->output(partner->origin.index);
  }

  /// With the layout that the rules give it, unless it comes from a device.
  StoredTensor golden(const GraphOutput* partner) const {
    if (partner == nullptr) refuse(Status::MissingDump, "The rules name no golden tensor for it.");
    const DumpFile* const file = golden_file(partner);
    const auto& [name, index] = partner->origin;
    if (file == nullptr) refuse(Status::MissingDump, "The golden side lacks output {} of '{}'.", index, name);
    if (file->kind == DumpFile::Kind::Device) {
      return tensor_at(sides_.golden.load(*sides_.golden.find(name)), {Role::Output, index}, file->path);
    }
    StoredTensor stored = sides_.golden.load(*file);
    stored.layout = partner->layout;
    stored.original_shape = partner->shape;
    return stored;
  }

  LaidOut align(const StoredTensor& mine, const StoredTensor& golden, const View& golden_view) const {
    if (!sides_.options.fusion_rules.empty()) {
      return compare::align(mine, {golden_view, golden.layout, golden.original_shape}, sides_.options.scripts);
    }
    if (mine.tensor.shape() != golden_view.shape()) fail("The golden shape is {}.", shape_text(golden_view.shape()));
    return {mine.tensor, golden.layout.empty() ? "ND" : golden.layout};
  }

 private:
  const Sides& sides_;
  Rules rules_;
};

class RulePairing {
 public:
  RulePairing(const Sides& sides, Scorer& scorer)
      : sides_(sides), scorer_(scorer), reader_(sides), table_(sides.empty_table(scorer)) {}

  Table run() && {
    const std::vector<Rules::Group>& groups = reader_.rules().groups();
    const Selection selection(sides_.options, reader_.rules());
    Progress progress(groups.size());
    for (int64_t index = 0; index < std::ssize(groups); ++index) {
      progress.advance();
      if (std::ranges::any_of(groups[index], [&](const GraphOp* op) { return selection.picks(op); }))
        compare_group(index, groups[index]);
    }
    if (table_.rows.empty()) keep_first(table_.status, Status::MissingDump);
    return std::move(table_);
  }

 private:
  using Members = std::vector<std::pair<const GraphOp*, const Op*>>;

  /// Inside an L1 group, tensors stay on the chip: only its two ends can be compared.
  static void keep_ends(Members& members) {
    std::ranges::sort(members, {},
                      [](const auto& member) { return std::pair(member.second->first().timestamp, member.first); });
    const bool differ = members.front().first->originals != members.back().first->originals;
    members.erase(members.begin() + (differ ? 1 : 0), members.end() - 1);
  }

  void compare_group(int64_t index, const Rules::Group& group) {
    Row row{.index = index, .mine = {my_names(group, ",")}, .golden = {golden_names(group, ",")}};
    const auto row_of = [&](const GraphOp& op) {
      row.sequence = op.id;
      row.op_type = op.type;
      return row;
    };
    Members members;
    std::set<const Op*> seen;  // The slices of an op share its dump.
    for (const GraphOp* op : group) {
      const Op* const files = sides_.mine.find(op->name);
      if (files != nullptr && seen.insert(files).second && !reader_.rules().is_incomparable(*op))
        members.emplace_back(op, files);
    }
    if (seen.empty() && !std::ranges::all_of(group, [&](auto* op) { return reader_.rules().is_incomparable(*op); })) {
      static const std::set<std::string> kNeverDumped{"Data", "Const", "Constant", "Variable", "NetOutput"};
      Row& placeholder = table_.rows.emplace_back(row_of(*group.front()));
      placeholder.reason = "My side has no dump of it.";
      placeholder.is_expected = kNeverDumped.contains(placeholder.op_type);
      if (!sides_.options.mapping_only) keep_first(table_.status, Status::MissingDump);
    }
    if (members.size() > 1 && !group.front()->l1_group.empty()) keep_ends(members);
    std::vector<RuleReader::Dumped> opened;
    for (const auto& [op, files] : members) {
      try {
        opened.push_back(reader_.open(*op, *files));
      } catch (const Error& error) {
        table_.blame(table_.rows.emplace_back(row_of(*op)), error);
      }
    }
    for (const Role role : {Role::Input, Role::Output}) {
      for (const RuleReader::Dumped& dumped : opened) {
        if (is_quantised(dumped.op, role)) continue;
        for (int64_t i = 0; i < reader_.count(dumped, role); ++i)
          compare_tensor(table_.rows.emplace_back(row_of(dumped.op)), dumped, {role, i});
      }
    }
  }

  void compare_tensor(Row& row, const RuleReader::Dumped& dumped, Slot slot) try {
    const GraphOutput* const partner = reader_.rules().partner(dumped.op, slot);
    const DumpFile* const golden_file = reader_.golden_file(partner);
    row.name_tensor(dumped.op.name, slot);
    row.mine.path = fs::absolute(dumped.files.first().path).lexically_normal();
    if (golden_file != nullptr) row.golden.path = fs::absolute(golden_file->path).lexically_normal();
    if (sides_.options.mapping_only) return;

    const std::vector<ascend::TensorRecord>& records = records_of(dumped.dump, slot.role);
    if (!records.empty()) row.mine.address = std::to_string(records[slot.index].address);
    const StoredTensor mine = reader_.mine(dumped, slot);
    row.shape = shape_text(mine.tensor.shape());
    if (table_.has_overflow) row.overflow = overflow_verdict(mine.tensor);
    // A partner that is missing or does not fit leaves the status alone, unlike a damaged file.
    std::optional<StoredTensor> golden;
    if (golden_file != nullptr) golden = reader_.golden(partner);
    LaidOut aligned;
    try {
      if (!golden) golden = reader_.golden(partner);
      aligned = reader_.align(mine, *golden, golden->tensor);
    } catch (const Error& error) {
      row.reason = error.what();
      return;
    }
    row.mine.type = mine.decoded_type_name();
    row.golden.type = golden->decoded_type_name();
    row.shape = shape_text(aligned.layout.empty() ? Shape{aligned.view.elements()} : golden->tensor.shape());
    scorer_.score(row, aligned.view, golden->tensor);
  } catch (const Error& error) {
    table_.blame(row, error);
  }

  const Sides& sides_;
  Scorer& scorer_;
  RuleReader reader_;
  Table table_;
};

}  // namespace

Table compare_by_rules(const Sides& sides, Scorer& scorer) { return RulePairing(sides, scorer).run(); }

DetailPair pair_by_rules(const Sides& sides) {
  const DetailOptions& detail = *sides.options.detail;
  const RuleReader reader(sides);
  const GraphOp* const op = reader.rules().find(detail.op);
  if (op == nullptr) refuse(Status::BadArgument, "the rule file has no op '{}'", detail.op);
  if (reader.rules().is_incomparable(*op)) {
    refuse(Status::OpNotComparable, "'{}' lies inside a quantised stretch or a larger op, and has no golden form",
           op->name);
  }
  const Op* const files = sides.mine.find(op->name);
  if (files == nullptr) refuse(Status::MissingDump, "my side has no dump of '{}'", op->name);
  const StoredTensor mine = reader.mine(reader.open(*op, *files), detail.slot);
  StoredTensor golden = reader.golden(reader.rules().partner(*op, detail.slot));
  View golden_view = golden.tensor;
  if (sides.golden.holds_dumps()) {
    const LaidOut restored = restore(golden, sides.options.scripts);
    golden_view = restored.view;
    golden.layout = restored.layout;
  }
  const auto [view, layout] = reader.align(mine, golden, golden_view);
  const Rules::Group& group = reader.rules().group_of(*op);
  DetailPair pair{view, golden_view, contains(mine.layout, "DHW") || mine.layout == "NDC1HWC0" ? "NCDHW" : "NCHW",
                  my_names(group, " "), golden_names(group, " ")};
  const bool has_order = (is_plain(layout) || layout == "NDHWC" || layout == "DHWCN") &&
                         view.shape() == golden_view.shape() && view.axes().size() == layout.size() &&
                         layout.size() == pair.axes.size();
  if (has_order && mine.layout == "FRACTAL_Z") {
    pair.axes = layout;
  } else if (has_order && mine.layout != "FRACTAL_NZ") {
    pair.mine = permute(view, layout, pair.axes);
    pair.golden = permute(golden_view, layout, pair.axes);
  }
  return pair;
}

}  // namespace fusewright::compare
