#include "primitives/needed_rows.h"

#include <algorithm>
#include <map>

#include "primitives/expressions.h"
#include "primitives/rebuild.h"
#include "primitives/views.h"

namespace fusewright::prim {
namespace {

/// The elements [:, index, :] of a value seen as [outer, length, rest]. No reshape changes that.
struct Row {
  Dim outer;
  Dim length;
  Dim index;
  bool operator==(const Row&) const = default;
};

/// The axis that holds a row's `length`, as the middle one of three factors.
struct Split {
  int axis;
  Dim before;
  Dim after;
};

std::optional<Split> find_split(const Dims& shape, const Row& row) {
  std::optional<Dim> before = row.outer;
  for (int axis = 0; before && axis < std::ssize(shape); before = exact_div(*before, shape[axis++])) {
    if (const std::optional<Dim> after = exact_div(shape[axis], *before * row.length)) return {{axis, *before, *after}};
  }
  return std::nullopt;
}

Dims shape_of_row(Dims shape, const Row& row) {
  const auto [axis, before, after] = find_split(shape, row).value();
  shape[axis] = before * after;
  return shape;
}

Value take_row(Value x, const Row& row) {
  const auto [axis, before, after] = find_split(x.shape(), row).value();
  const Dims shape = shape_of_row(x.shape(), row);
  if (is_uniform_along(x, axis)) return resized(x, shape);
  Dims split = x.shape();
  split[axis] = after;
  split.insert(split.begin() + axis, {before, row.length});
  return reshape(slice(reshape(x, split), axis + 1, row.index, 1), shape);
}

Dim elements_before(const Dims& shape, int axis) { return product({shape.begin(), shape.begin() + axis}); }

int64_t axes_along(const View& view, int source) { return std::ranges::count(view.axes, source, &View::Axis::source); }

/// The first axis of its operand, but the last, on which a view stays at one of several positions.
std::optional<int> selecting_axis(const View& view, const Dims& operand) {
  for (int axis = 0; axis + 1 < std::ssize(operand); ++axis) {
    if (operand[axis] != 1 && axes_along(view, axis) == 0) return axis;
  }
  return std::nullopt;
}

/// The row of its operand that is all a view reads.
std::optional<Row> selected_row(const Program& program, const Instruction& instruction) {
  const View* const view = instruction.as<View>();
  if (view == nullptr) return std::nullopt;
  const Dims& operand = program[instruction.operands[0]].shape;
  const std::optional<int> axis = selecting_axis(*view, operand);
  if (!axis) return std::nullopt;
  return Row{elements_before(operand, *axis), operand[*axis], view->starts[*axis]};
}

bool is_weight(const Program& program, ValueId id) {
  while (program[id].only_rearranges() || program[id].as<Dequantize>() != nullptr) id = program[id].operands[0];
  return program[id].as<Literal>() != nullptr;
}

/// The row of its operands from which an instruction makes this row of its own, if it works so.
std::optional<Row> source_row(const Program& program, const Instruction& instruction, const Row& row) {
  const std::optional<Split> split = find_split(instruction.shape, row);
  if (!split || instruction.operands.empty()) return std::nullopt;
  const Dims& operand = program[instruction.operands[0]].shape;
  const auto if_in_operand = [&](const Row& source) {
    return find_split(operand, source) ? std::optional(source) : std::nullopt;
  };
  const auto along = [&](int axis) {
    return if_in_operand({elements_before(operand, axis) * split->before, row.length, row.index});
  };
  if (instruction.as<Map>() != nullptr || instruction.as<Reduce>() != nullptr) return along(split->axis);
  if (instruction.as<MatMul>() != nullptr && split->axis == std::ssize(operand) - 2 &&
      is_weight(program, instruction.operands[1]))
    return row;
  if (instruction.as<Reshape>() != nullptr) return if_in_operand(row);
  if (const View* const view = instruction.as<View>()) {
    const auto [source, step] = view->axes[split->axis];
    if (source == View::kBroadcast || step != 1) return std::nullopt;
    if (operand[source] == instruction.shape[split->axis] && axes_along(*view, source) == 1) return along(source);
  }
  return std::nullopt;
}

/// How many of its first operands a row-wise instruction reads by rows.
size_t operands_by_rows(const Instruction& instruction) {
  return instruction.as<MatMul>() != nullptr ? 1 : instruction.operands.size();
}

/// The row to make of each instruction that need not be made whole.
std::map<ValueId, Row> find_needed_rows(const Program& program) {
  std::map<ValueId, Row> rows;
  std::vector<bool> is_needed_whole(program.instructions.size());
  for (const ValueId output : program.outputs) is_needed_whole[output] = true;
  for (auto id = static_cast<ValueId>(program.instructions.size()); id-- > 0;) {
    const Instruction& instruction = program[id];
    std::optional<Row> row =
        !is_needed_whole[id] && rows.contains(id) ? source_row(program, instruction, rows.at(id)) : std::nullopt;
    if (!row) {
      rows.erase(id);
      row = selected_row(program, instruction);
    }
    const size_t by_rows = row ? operands_by_rows(instruction) : 0;
    for (size_t index = 0; index < instruction.operands.size(); ++index) {
      const ValueId operand = instruction.operands[index];
      if (index < by_rows) rows.try_emplace(operand, *row);
      if (index >= by_rows || rows.at(operand) != *row) is_needed_whole[operand] = true;
    }
  }
  return rows;
}

}  // namespace

Program keep_needed_rows(Program program, Trace& trace) {
  const std::map<ValueId, Row> rows = find_needed_rows(program);
  const auto is_matmul = [&](const std::pair<const ValueId, Row>& entry) {
    return program[entry.first].as<MatMul>() != nullptr;
  };
  const auto matmul = std::ranges::find_if(rows, is_matmul);
  if (matmul == rows.end()) return program;
  const int origin = program[matmul->first].origin;
  if (!trace.allow_rewrite("needed-rows", origin < 0 ? "" : program.origins[origin])) return program;

  // Each whole value is made as well, and dropped for want of a use.
  Builder builder;
  std::map<ValueId, Value> made;
  return rebuild(program, builder, [&](ValueId id, std::span<const Value> wholes) {
    const Instruction& instruction = program[id];
    if (rows.contains(id)) {
      const Row source = source_row(program, instruction, rows.at(id)).value();
      std::vector<Value> operands(wholes.begin(), wholes.end());
      for (size_t index = 0; index < operands_by_rows(instruction); ++index) {
        const auto found = made.find(instruction.operands[index]);
        operands[index] = found != made.end() ? found->second : take_row(wholes[index], source);
      }
      made[id] =
          builder.add(instruction.operation, operands, instruction.type, shape_of_row(instruction.shape, rows.at(id)));
    } else if (instruction.as<View>() != nullptr && made.contains(instruction.operands[0])) {
      View view = *instruction.as<View>();
      view.starts[selecting_axis(view, wholes[0].shape()).value()] = 0;
      return view_of(made.at(instruction.operands[0]), std::move(view), instruction.shape);
    }
    return builder.add(instruction.operation, wholes, instruction.type, instruction.shape);
  });
}

}  // namespace fusewright::prim
