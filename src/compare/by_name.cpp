#include <algorithm>

#include "compare/output.h"
#include "compare/pairing.h"

namespace fusewright::compare {
namespace {

using Op = DumpFolder::Op;

class NamePairing {
 public:
  NamePairing(const Sides& sides, Scorer& scorer) : sides_(sides), scorer_(scorer), table_(sides.empty_table(scorer)) {}

  Table run() && {
    const std::vector<const Op*> ops = sides_.mine.ops();
    Progress progress(ops.size());
    int64_t index = 0;
    for (const Op* op : ops) {
      progress.advance();
      const Op* const golden = sides_.golden.find(op->name);
      Row row{.index = index++, .mine = {op->name}, .golden = {golden != nullptr ? golden->name : "*"}};
      try {
        if (golden == nullptr) refuse(Status::MissingDump, "The golden side has no dump of it.");
        compare_op(row, *op, *golden);
      } catch (const Error& error) {
        table_.blame(table_.rows.emplace_back(row), error);
      }
    }
    for (const Op* op : sides_.golden.ops()) {
      if (sides_.mine.find(op->name) != nullptr) continue;
      table_.rows.push_back({.index = index++, .mine = {"*"}, .golden = {op->name}});
      table_.blame(table_.rows.back(), Failure(Status::MissingDump, "My side has no dump of it."));
    }
    return std::move(table_);
  }

 private:
  static std::string shapes_of(const std::vector<ascend::TensorRecord>& records) {
    std::string text;
    for (const ascend::TensorRecord& record : records)
      text += shape_text(record.shape.empty() ? Shape{1} : record.shape);
    return text;
  }

  void compare_op(Row row, const Op& op, const Op& golden_op) {
    const ascend::Dump mine = sides_.mine.load(op);
    const ascend::Dump golden = sides_.golden.load(golden_op);
    const auto agree = [&](Role role) {
      return !records_of(mine, role).empty() &&
             shapes_of(records_of(mine, role)) == shapes_of(records_of(golden, role));
    };
    if (!agree(Role::Input) && !agree(Role::Output)) {
      fail("The shapes differ: ({}) to ({}), against ({}) to ({}).", shapes_of(mine.inputs), shapes_of(mine.outputs),
           shapes_of(golden.inputs), shapes_of(golden.outputs));
    }
    row.op_type = op.first().op_type;
    row.mine.path = op.first().path;
    row.golden.path = golden_op.first().path;
    for (const Role role : {Role::Input, Role::Output}) {
      const auto [fewer, more] =
          std::ranges::minmax({std::ssize(records_of(mine, role)), std::ssize(records_of(golden, role))});
      if (role == Role::Input && fewer == 0) continue;  // A run may dump outputs alone.
      for (int64_t index = 0; index < more; ++index)
        compare_tensor(table_.rows.emplace_back(row), mine, golden, {role, index});
    }
  }

  void compare_tensor(Row& row, const ascend::Dump& my_dump, const ascend::Dump& golden_dump, Slot slot) try {
    row.name_tensor(row.mine.name, slot);
    if (slot.index >= std::ssize(records_of(my_dump, slot.role))) fail("My dump lacks this tensor.");
    if (slot.index >= std::ssize(records_of(golden_dump, slot.role))) fail("The golden dump lacks this tensor.");
    row.mine.address = std::to_string(records_of(my_dump, slot.role)[slot.index].address);
    row.golden.address = std::to_string(records_of(golden_dump, slot.role)[slot.index].address);
    const StoredTensor mine = tensor_at(my_dump, slot, row.mine.path);
    row.shape = shape_text(mine.tensor.shape());
    if (table_.has_overflow) row.overflow = overflow_verdict(mine.tensor);
    const StoredTensor golden = tensor_at(golden_dump, slot, row.golden.path);
    if (mine.tensor.shape() != golden.tensor.shape())
      fail("The golden shape is {}.", shape_text(golden.tensor.shape()));
    row.mine.type = mine.type_name;
    row.golden.type = golden.type_name;
    const View my_view = restore(mine, sides_.options.scripts).view;
    const View golden_view = restore(golden, sides_.options.scripts).view;
    if (my_view.shape() == golden_view.shape()) {
      scorer_.score(row, my_view, golden_view);
    } else {
      scorer_.score(row, mine.tensor, golden.tensor);
    }
  } catch (const Error& error) {
    table_.blame(row, error);
  }

  const Sides& sides_;
  Scorer& scorer_;
  Table table_;
};

StoredTensor detail_tensor(const DumpFolder& folder, const DetailOptions& detail, std::string_view side) {
  const Op* const op = folder.find(detail.op);
  if (op == nullptr) refuse(Status::MissingDump, "{} side has no dump of '{}'", side, detail.op);
  return tensor_at(folder.load(*op), detail.slot, op->first().path);
}

}  // namespace

Table Sides::empty_table(const Scorer& scorer) const {
  const bool mine_is_npy = mine.holds_only(DumpFile::Kind::Npy);
  return {.form = options.mapping_only ? Table::Form::Mapping : Table::Form::Dumps,
          .has_sequence = options.picks_ops(),
          .has_my_address = !mine_is_npy,
          .has_golden_address = !golden.holds_only(DumpFile::Kind::Npy),
          .has_overflow = (options.detect_overflow || options.advise) && !mine_is_npy,
          .metrics = scorer.names()};
}

Table compare_by_name(const Sides& sides, Scorer& scorer) { return NamePairing(sides, scorer).run(); }

DetailPair pair_by_name(const Sides& sides) {
  const DetailOptions& detail = *sides.options.detail;
  const StoredTensor mine = detail_tensor(sides.mine, detail, "my");
  const StoredTensor golden = detail_tensor(sides.golden, detail, "the golden");
  if (mine.tensor.shape() != golden.tensor.shape()) {
    fail("the shapes differ: {} against {}", shape_text(mine.tensor.shape()), shape_text(golden.tensor.shape()));
  }
  if (mine.layout != golden.layout)
    refuse(Status::BadLayout, "the layouts differ: {} against {}", mine.layout, golden.layout);
  return {mine.tensor, golden.tensor, mine.layout == "NCDHW" ? "NCDHW" : "NCHW", detail.op, detail.op};
}

}  // namespace fusewright::compare
