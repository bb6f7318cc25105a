#include "engines/native/gpu/kernels/ordered.h"

#include <algorithm>
#include <bit>

#include "engines/native/codegen/maths.h"

namespace fusewright::native::gpu {
namespace {

using ir::Variable;

Value load(Emitter& emitter, const Dense& from, Value index) {
  return ir::load_element(Emitter::element(emitter.buffer(from.buffer, from.offset, from.type), index, from.type),
                          from.type, index.lanes(), {});
}

void store(Emitter& emitter, const Dense& to, Value index, Value value) {
  ir::store_element(Emitter::element(emitter.buffer(to.buffer, to.offset, to.type), index, to.type), to.type, value,
                    {});
}

Value load_index(Emitter& emitter, const Dense& from, Value index) {
  return ir::convert(load(emitter, from, index), index.type());
}

/// A thread for each index below the count.
Schedule for_each_index(const Number& count, const SizeValues& sizes,
                        const std::function<void(Emitter&, Value)>& body) {
  const auto emit = [count, body](Emitter& emitter) {
    const Value index = emitter.block() * kBlockThreads + emitter.thread();
    emitter.wait_for_inputs();
    ir::when(index < emitter.size(count), [&] { body(emitter, index); });
  };
  return {.emit = emit, .blocks = ceil_div(count(sizes), kBlockThreads)};
}

/// A team of threads shares a line. Each member folds its own stretch, and goes over it again from the fold of those
/// before it.
void generate_scan(Emitter& emitter, const Scan& scan, int team) {
  const DType type = is_float(scan.from.type) ? DType::Float64 : scan.from.type;
  const auto combine = [&](Value a, Value b) { return ir::apply(scan.op, type, {{a, ir::convert(b, type)}}); };
  const int teams = kBlockThreads / team;
  const auto [member, own_team] = emitter.divide(emitter.thread(), teams);
  const Value line = emitter.block() * teams + own_team;
  const auto [outer, inner] = emitter.divide(line, scan.inner);
  const Value stretch = emitter.size(parts_of(scan.length, team));
  const Value end =
      ir::select(outer < emitter.size(scan.outer), ir::min((member + 1) * stretch, emitter.size(scan.length)), 0);
  const Value start =
      scan.op == prim::ScalarOp::LogAddExp ? ir::identity(prim::ScalarOp::Max, type) : ir::identity(scan.op, type);
  const Variable total(start);
  const auto sweep = [&, member = member, first = outer * emitter.size(scan.length), inner = inner](bool stores) {
    ir::for_loop(member * stretch, end, emitter.size(1), [&](Value position) {
      const Value index = (first + position) * emitter.size(scan.inner) + inner;
      total.set(combine(total.get(), load(emitter, scan.from, index)));
      if (stores) store(emitter, scan.to, index, ir::apply(prim::ScalarOp::Cast, scan.to.type, {{total.get()}}));
    });
  };
  emitter.wait_for_inputs();
  if (team > 1) {
    sweep(false);
    ir::store(Emitter::element(shared_memory(), emitter.thread(), type), total.get());
    barrier();
    total.set(start);
    ir::for_loop(own_team, emitter.thread(), emitter.size(teams), [&](Value earlier) {
      total.set(combine(total.get(), ir::load(Emitter::element(shared_memory(), earlier, type), type)));
    });
  }
  sweep(true);
}

Schedule schedule_of(const Scan& scan, const SizeValues& sizes, const Machine& machine) {
  constexpr int64_t kLeastStretch = 4;
  const int64_t lines = sizes(scan.outer) * sizes(scan.inner);
  const int64_t wanted =
      std::min(ceil_div(int64_t{kBlockThreads} * machine.multiprocessors, lines), sizes(scan.length) / kLeastStretch);
  const int team =
      static_cast<int>(std::bit_floor(static_cast<uint64_t>(std::clamp<int64_t>(wanted, 1, kBlockThreads))));
  return {.key = std::to_string(team),
          .emit = [&scan, team](Emitter& emitter) { generate_scan(emitter, scan, team); },
          .blocks = ceil_div(lines, kBlockThreads / team),
          .shared_bytes = kBlockThreads * int64_t{sizeof(double)}};
}

/// An element's place is the number of those before it, which a binary search finds in each run.
void generate_merge(Emitter& emitter, const Merge& merge, Value index) {
  const Value length = emitter.size(merge.length);
  const Emitter::Division place = emitter.divide(index, merge.length);
  const Value row = place.quotient * length;
  const auto position_at = [&](Value slot) { return merge.from ? load_index(emitter, *merge.from, row + slot) : slot; };
  const auto key_at = [&](Value position) {
    const Value key = load(emitter, merge.keys, row + position);
    return key.type() == DType::Bool ? ir::convert(key, DType::UInt8) : key;
  };
  const auto is_less = [&](Value a, Value b) {
    if (merge.descending) std::swap(a, b);
    return is_float(a.type()) ? (a < b) | (ir::is_nan(b) & ~ir::is_nan(a)) : a < b;
  };
  const Value own_position = position_at(place.remainder);
  const Value own_key = key_at(own_position);

  const int64_t merged = merge.run * merge.ways;
  const Value begin = place.remainder & -merged;
  const Variable rank(begin);
  const Value end = begin + ir::min(length - begin, merged);
  ir::for_loop(begin, end, emitter.size(merge.run * Merge::kWaysAtOnce), [&](Value first) {
    const Value starts = first + ir::lane_numbers(index.type(), Merge::kWaysAtOnce) * merge.run;
    const Value counts = ir::min(length - starts, merge.run);
    const Variable before(ir::spread(emitter.size(0), Merge::kWaysAtOnce));
    const Variable stride(emitter.size(merge.run));
    ir::while_loop([&] { return stride.get() > 0; },
                   [&] {
                     const Value tried = before.get() + stride.get();
                     const Value position = position_at(ir::min(starts + tried, length) - 1);
                     const Value key = key_at(position);
                     const Value precedes =
                         is_less(key, own_key) | (~is_less(own_key, key) & (position < own_position));
                     before.set(ir::select((tried <= counts) & precedes, tried, before.get()));
                     stride.set(stride.get() >> 1);
                   });
    for (int way = 0; way < Merge::kWaysAtOnce; ++way) rank.set(rank.get() + ir::take_lanes(before.get(), way, 1));
  });
  const Value kept = emitter.size(merge.kept);
  ir::when(rank.get() < kept, [&] {
    store(emitter, merge.to, place.quotient * kept + rank.get(), ir::convert(own_position, merge.to.type));
  });
}

Schedule schedule_of(const Merge& merge, const SizeValues& sizes, const Machine& /*machine*/) {
  Schedule schedule = for_each_index(times(merge.rows, merge.length), sizes, [&merge](Emitter& emitter, Value index) {
    generate_merge(emitter, merge, index);
  });
  schedule.greatest_index = merge.run * merge.ways;
  return schedule;
}

void generate_scatter(Emitter& emitter, const Scatter& scatter, Value index) {
  const Emitter::Division place = emitter.divide(index, scatter.row_length);
  const auto target_at = [&](Value slot) {
    return load_index(emitter, scatter.targets, load_index(emitter, scatter.order, slot));
  };
  const auto slots_below = [&](Value row) {
    const Variable low(emitter.size(0));
    const Variable high(emitter.size(scatter.update_count));
    ir::while_loop([&] { return low.get() < high.get(); },
                   [&] {
                     const Value middle = (low.get() + high.get()) >> 1;
                     ir::choose(target_at(middle) < row, [&] { low.set(middle + 1); }, [&] { high.set(middle); });
                   });
    return low.get();
  };
  const Value end = slots_below(place.quotient + 1);
  const Variable result(load(emitter, scatter.data, index));
  ir::when((end > 0) & ir::equal(target_at(ir::max(end - 1, 0)), place.quotient), [&] {
    ir::for_loop(scatter.combine ? slots_below(place.quotient) : end - 1, end, emitter.size(1), [&](Value slot) {
      const Value update =
          load(emitter, scatter.updates,
               load_index(emitter, scatter.order, slot) * emitter.size(scatter.row_length) + place.remainder);
      result.set(scatter.combine ? ir::apply(*scatter.combine, scatter.to.type, {{result.get(), update}}) : update);
    });
  });
  store(emitter, scatter.to, index, result.get());
}

Schedule schedule_of(const Scatter& scatter, const SizeValues& sizes, const Machine& /*machine*/) {
  return for_each_index(scatter.elements, sizes,
                        [&scatter](Emitter& emitter, Value index) { generate_scatter(emitter, scatter, index); });
}

template <class Description>
class OrderedKernel final : public Kernel {
 public:
  /// The name and the count are for `describe`.
  OrderedKernel(const Description& description, std::string_view name, Dim count, std::initializer_list<Dense> operands)
      : description_(description), name_(name), count_(count) {
    for (const Dense& operand : operands) reads.push_back({operand.buffer});
    writes = {{description.to.buffer}};
    typical_work = static_cast<double>(count.hint());
  }

  Schedule schedule(const SizeValues& sizes, const Machine& machine) const override {
    return schedule_of(description_, sizes, machine);
  }
  std::string describe(const SizeValues& sizes) const override { return fmt::format("{} {}", name_, sizes(count_)); }

 private:
  Description description_;
  std::string_view name_;
  Dim count_;
};

}  // namespace

std::unique_ptr<Kernel> make_scan_kernel(const Scan& scan) {
  return std::unique_ptr<Kernel>(new OrderedKernel(scan, "scan", scan.outer * scan.length * scan.inner, {scan.from}));
}

std::unique_ptr<Kernel> make_merge_kernel(const Merge& merge) {
  return std::unique_ptr<Kernel>(
      new OrderedKernel(merge, "sort", merge.rows * merge.length, {merge.keys, merge.from.value_or(merge.keys)}));
}

std::unique_ptr<Kernel> make_scatter_kernel(const Scatter& scatter) {
  return std::unique_ptr<Kernel>(new OrderedKernel(scatter, "scatter", scatter.elements,
                                                   {scatter.data, scatter.updates, scatter.targets, scatter.order}));
}

}  // namespace fusewright::native::gpu
