#include "describe/primitives.h"

#include <algorithm>

#include "base/check.h"
#include "base/numbers.h"

namespace fusewright::describing {
namespace {

using prim::ScalarOp;

int64_t place_of(int axis, const AxisOrder& order) { return std::ranges::find(order, axis) - order.begin(); }

class Translation {
 public:
  Translation(Terms& terms, const prim::Instruction& instruction, const std::vector<Operand>& operands,
              const SizeValues& sizes)
      : terms_(terms), operands_(operands), sizes_(sizes), type_(instruction.type), shape_(sizes(instruction.shape)) {}

  Laid operator()(const prim::Iota& /*iota*/) { return Laid::in(terms_.iota(shape_[0]), {0}); }

  Laid operator()(const prim::Map& map) {
    const AxisOrder order = leading_order();
    std::vector<Term> operands;
    operands.reserve(operands_.size());
    for (const Operand& operand : operands_) operands.push_back(terms_.operand(operand, order));
    return Laid::in(terms_.apply(map.op, operands, type_), order);
  }

  Laid operator()(const prim::Reduce& reduce) {
    static const std::map<ScalarOp, std::string> kNames{{ScalarOp::Add, "ReduceSum"},
                                                        {ScalarOp::Mul, "ReduceProd"},
                                                        {ScalarOp::Min, "ReduceMin"},
                                                        {ScalarOp::Max, "ReduceMax"}};
    const AxisOrder order = leading_order();
    const Term x = spread(operands_[0], reduce.axes, order);
    Shape shape = x.shape;
    Shape places;
    for (const int axis : reduce.axes) shape[places.emplace_back(place_of(axis, order))] = 1;
    if (places.empty()) return operands_[0];  // To the format, no axes are all.
    std::ranges::sort(places);
    return Laid::in(terms_.add(kNames.at(reduce.op), {x}, type_, shape, {{"axis", places}, {"keep_dims", true}}),
                    order);
  }

  Laid operator()(const prim::Scan& scan) {
    if (scan.op == ScalarOp::LogAddExp) fail_unsupported("kernel JSON has no running sum of exponentials");
    const AxisOrder order = leading_order();
    const Term x = spread(operands_[0], {scan.axis}, order);
    return Laid::in(terms_.add(scan.op == ScalarOp::Add ? "CumSum" : "CumProd", {x}, type_, x.shape,
                               {{"axis", place_of(scan.axis, order)}, {"exclusive", false}, {"reverse", false}}),
                    order);
  }

  /// An axis that one of the result's walks is sliced. One that several do, as windows and their taps, is gathered.
  Laid operator()(const prim::View& view) {
    Term x = operands_[0].term;
    Shape begin(x.shape.size(), 0);
    Shape end = x.shape;
    Shape strides(x.shape.size(), 1);
    Shape counts = x.shape;
    int64_t end_mask = 0;
    std::vector<std::pair<int64_t, Term>> gathers;
    std::vector<int> axes;
    auto source = operands_[0].axes.begin();
    for (int64_t place = 0; place < std::ssize(x.shape); ++place) {
      if (x.shape[place] == 1) continue;
      const int64_t start = sizes_(view.starts[*source]);
      const AxisOrder walkers = axes_walking(view, *source++);
      axes = joined(axes, walkers);
      if (walkers.size() > 1) {
        gathers.emplace(gathers.begin(), place, positions(view, walkers, start));
        continue;
      }
      counts[place] = walkers.empty() ? 1 : shape_[walkers[0]];
      strides[place] = walkers.empty() ? 1 : view.axes[walkers[0]].step;
      begin[place] = start;
      end[place] = start + (counts[place] - 1) * strides[place] + (strides[place] > 0 ? 1 : -1);
      if (end[place] < 0) end_mask |= int64_t{1} << place;
    }
    if (counts != x.shape || end_mask != 0) {
      x = terms_.add("StridedSlice", {x}, type_, counts,
                     {{"begin", begin},
                      {"end", end},
                      {"strides", strides},
                      {"begin_mask", int64_t{0}},
                      {"end_mask", end_mask},
                      {"ellipsis_mask", int64_t{0}},
                      {"new_axis_mask", int64_t{0}},
                      {"shrink_axis_mask", int64_t{0}}});
    }
    for (const auto& [place, indices] : gathers) x = terms_.gather(x, indices, place);
    return {x, axes};
  }

  Laid operator()(const prim::Reshape& /*reshape*/) {
    const Operand& x = operands_[0];
    if (x.axes.empty()) return x;
    Shape moving = x.shape;
    std::erase(moving, 1);
    const bool is_ready = std::ranges::is_sorted(x.axes) && x.axes.size() == moving.size();
    return Laid::in(terms_.reshape(is_ready ? x.term : in_rows(x), shape_), row_major(shape_.size()));
  }

  Laid operator()(const prim::Concat& concat) {
    const AxisOrder order = leading_order();
    std::vector<Term> parts;
    parts.reserve(operands_.size());
    for (const Operand& part : operands_) parts.push_back(terms_.whole(part, part.shape, order));
    return Laid::in(terms_.concat(parts, place_of(concat.axis, order)), order);
  }

  /// PadAkg takes neither a tensor for its value nor an infinity, so slabs are joined on.
  Laid operator()(const prim::Pad& pad) {
    const AxisOrder order = leading_order();
    Term x = terms_.whole(operands_[0], operands_[0].shape, order);
    for (int64_t place = 0; place < std::ssize(order); ++place) {
      std::vector parts{x};
      for (const bool is_before : {true, false}) {
        Shape slab = x.shape;
        slab[place] = sizes_((is_before ? pad.before : pad.after)[order[place]]);
        if (slab[place] > 0)
          parts.insert(is_before ? parts.begin() : parts.end(), terms_.broadcast(operands_[1].term, slab));
      }
      x = terms_.concat(parts, place);
    }
    return Laid::in(x, order);
  }

  Laid operator()(const prim::Gather& /*gather*/) {
    const Operand& data = operands_[0];
    const std::span indices = std::span(operands_).subspan(1);
    // The result's axes: those along which the indices vary, of which the data may too, and those of the data alone.
    AxisOrder outer;
    AxisOrder shared;
    AxisOrder inner;
    for (const int axis : row_major(shape_.size())) {
      const bool is_outer = std::ranges::any_of(indices, [&](const Operand& index) { return index.moves(axis); });
      if (is_outer) outer.push_back(axis);
      if (data.moves(axis)) (is_outer ? shared : inner).push_back(axis);
    }
    AxisOrder keyed = shared;
    for (size_t axis = shape_.size(); axis < data.shape.size(); ++axis) keyed.push_back(static_cast<int>(axis));
    const Term table = terms_.whole(data, data.shape, joined(keyed, inner));
    const AxisOrder axes = joined(outer, inner);
    if (keyed.size() == 1) return {terms_.gather(table, terms_.whole(indices[0], shape_, outer), 0), axes};

    std::vector<Laid> keys;
    for (const int axis : shared) keys.push_back({terms_.iota(shape_[axis]), {axis}});
    keys.insert(keys.end(), indices.begin(), indices.end());
    const Term tuples = tuples_of(keys, shape_, outer);
    Shape shape(tuples.shape.begin(), tuples.shape.end() - 1);
    shape.insert(shape.end(), table.shape.begin() + std::ssize(keyed), table.shape.end());
    return {terms_.add("GatherNd", {table, tuples}, type_, shape), axes};
  }

  Laid operator()(const prim::Scatter& scatter) {
    if (scatter.combine != ScalarOp::Add) fail_unsupported("kernel JSON has no scatter but one that adds");
    std::vector<Laid> keys;
    for (const Operand& index : std::span(operands_).subspan(2)) {
      // It would skip an index that counts from the end.
      const Term& x = index.term;
      const Term wrapped = terms_.map("Add", {x, terms_.like(x, static_cast<double>(shape_[keys.size()]))});
      keys.push_back({terms_.map("Select", {terms_.test("Less", {x, terms_.like(x, 0)}), wrapped, x}), index.axes});
    }
    const Term tuples = tuples_of(keys, operands_[2].shape, row_major(operands_[2].shape.size()));
    Shape updates(tuples.shape.begin(), tuples.shape.end() - 1);
    updates.insert(updates.end(), shape_.begin() + std::ssize(keys), shape_.end());
    const std::vector operands{in_rows(operands_[0]), tuples, terms_.reshape(in_rows(operands_[1]), updates)};
    return Laid::in(terms_.add("TensorScatterAdd", operands, type_, shape_), row_major(shape_.size()));
  }

  Laid operator()(const prim::MatMul& /*matmul*/) {
    const int rank = static_cast<int>(shape_.size());
    const AxisOrder batches = row_major(rank - 2);
    const auto is_batched = [&](const Operand& x) {
      return std::ranges::any_of(batches, [&](int axis) { return x.moves(axis); });
    };
    kernel_json::Settings attributes{{"dst_type", std::string(name_of(type_))}};
    std::vector<Term> factors;
    for (const Operand& x : operands_) {
      const AxisOrder own = x.order(rank);
      const bool is_transposed = place_of(rank - 1, own) < place_of(rank - 2, own);
      attributes.emplace(factors.empty() ? "transpose_a" : "transpose_b", is_transposed);
      const AxisOrder matrix = is_transposed ? AxisOrder{rank - 1, rank - 2} : AxisOrder{rank - 2, rank - 1};
      // A right operand that all batches share is one matrix.
      const bool is_shared = !factors.empty() && !is_batched(x);
      factors.push_back(terms_.whole(x, x.shape, is_shared ? matrix : joined(batches, matrix)));
    }
    return Laid::in(terms_.add(rank == 2 ? "MatMul" : "BatchMatMul", factors, type_, shape_, attributes),
                    row_major(rank));
  }

  Laid operator()(const prim::Conv& conv) {
    const size_t spatial = conv.strides.size();
    if (spatial > 2) fail_unsupported("kernel JSON has no convolution over {} axes", spatial);
    AxisOrder order = row_major(spatial + 2);
    std::rotate(order.begin() + 1, order.begin() + 2, order.end());
    // A line is an image of one row.
    const auto as_image = [&](Shape sizes) {
      sizes.insert(sizes.begin() + 1, 2 - spatial, 1);
      return sizes;
    };
    const auto image_of = [&](const Operand& x) {
      return terms_.reshape(terms_.whole(x, x.shape, order), as_image(permuted(x.shape, order)));
    };
    const auto last = [](size_t count, Shape numbers, int64_t fill) {
      numbers.insert(numbers.begin(), count - numbers.size(), fill);
      return numbers;
    };
    const Shape before = last(2, sizes_(conv.before), 0);
    const Shape after = last(2, sizes_(conv.after), 0);
    const Term weights = image_of(operands_[1]);
    const Term y = terms_.add("Conv2D", {image_of(operands_[0]), weights}, type_, as_image(permuted(shape_, order)),
                              {{"stride", last(4, conv.strides, 1)},
                               {"dilation", last(4, conv.dilations, 1)},
                               {"pad_list", Shape{before[0], after[0], before[1], after[1]}},
                               {"pad_mode", std::string("pad")},
                               {"kernel_size", Shape{weights.shape[1], weights.shape[2]}},
                               {"out_channel", shape_[1]},
                               {"group", conv.groups},
                               {"groups", conv.groups},
                               {"dst_type", std::string(name_of(type_))}});
    return Laid::in(terms_.reshape(y, permuted(shape_, order)), order);
  }

  Laid operator()(const prim::Dequantize& form) {
    const bool is_plain = form.block == 1 && form.bits == 8;
    const AxisOrder order = is_plain ? leading_order() : row_major(shape_.size());
    const auto parameter = [&](const Operand& x) {
      return form.block == 1 || !x.moves(form.axis) ? terms_.operand(x, order) : for_each_code(x, form);
    };
    const Term codes = form.bits == 8 ? terms_.operand(operands_[0], order) : unpacked(operands_[0], form.bits);
    const Term steps =
        terms_.map("Sub", {terms_.cast(codes, DType::Int32), terms_.cast(parameter(operands_[1]), DType::Int32)});
    if (operands_.size() == 2) return Laid::in(steps, order);
    return Laid::in(terms_.map("Mul", {terms_.cast(steps, type_), parameter(operands_[2])}), order);
  }

  Laid operator()(const prim::Sort& /*sort*/) { fail_unsupported("kernel JSON has no operator that sorts"); }

  template <class Leaf>
  Laid operator()(const Leaf& /*leaf*/) {
    internal_error("an input or a constant is translated");
  }

 private:
  /// That of the operand with the most axes to order.
  AxisOrder leading_order() const {
    const auto weight = [](const Operand& x) { return x.axes.size(); };
    return std::ranges::max_element(operands_, {}, weight)->order(shape_.size());
  }

  Term in_rows(const Operand& x) { return terms_.whole(x, x.shape, row_major(x.shape.size())); }

  /// It stays broadcast only along other axes than these.
  Term spread(const Operand& x, const std::vector<int>& axes, const AxisOrder& order) {
    Shape shape = x.shape;
    for (const int axis : order) shape[axis] = x.moves(axis) || std::ranges::count(axes, axis) > 0 ? shape[axis] : 1;
    return terms_.whole(x, shape, order);
  }

  AxisOrder axes_walking(const prim::View& view, int source) const {
    AxisOrder axes = row_major(shape_.size());
    std::erase_if(axes, [&](int axis) {
      return view.axes[axis].source != source || view.axes[axis].step == 0 || shape_[axis] == 1;
    });
    return axes;
  }

  Term positions(const prim::View& view, const AxisOrder& walkers, int64_t start) {
    Term sum = terms_.number(DType::Int64, static_cast<double>(start));
    for (const int axis : walkers) {
      const Term counts = terms_.operand({terms_.iota(shape_[axis]), {axis}}, walkers);
      const Term step = terms_.like(sum, static_cast<double>(view.axes[axis].step));
      sum = terms_.map("Add", {sum, terms_.map("Mul", {counts, step})});
    }
    return sum;
  }

  /// The indices side by side on a last axis, after at least one other.
  Term tuples_of(const std::vector<Laid>& indices, const Shape& shape, const AxisOrder& order) {
    std::vector<Term> columns;
    for (const Laid& index : indices) {
      const Term all = terms_.whole(index, shape, order);
      Shape column = all.shape;
      column.push_back(1);
      columns.push_back(terms_.reshape(all, column));
    }
    return terms_.concat(columns, std::ssize(columns[0].shape) - 1);
  }

  Term for_each_code(const Operand& parameter, const prim::Dequantize& form) {
    Shape blocks = parameter.shape;
    const auto inner = blocks.insert(blocks.begin() + form.axis + 1, 1);
    const Term once = terms_.reshape(in_rows(parameter), blocks);
    *inner = form.block;
    return terms_.reshape(terms_.broadcast(once, blocks), shape_);
  }

  Term unpacked(const Operand& bytes, int bits) {
    Shape column = bytes.shape;
    column.push_back(1);
    const Term x = terms_.reshape(in_rows(bytes), column);
    std::vector<Term> units;
    for (int shift = 0; shift < 8; shift += bits) units.push_back(terms_.like(x, 1 << shift));
    const Term shifted = terms_.map("Div", {x, terms_.concat(units, 0)});
    return terms_.reshape(terms_.map("Mod", {shifted, terms_.like(x, 1 << bits)}), shape_);
  }

  Terms& terms_;
  const std::vector<Operand>& operands_;
  const SizeValues& sizes_;
  DType type_;
  Shape shape_;
};

}  // namespace

Laid translate(Terms& terms, const prim::Instruction& instruction, const std::vector<Operand>& operands,
               const SizeValues& sizes) {
  return std::visit(Translation(terms, instruction, operands, sizes), instruction.operation);
}

}  // namespace fusewright::describing
