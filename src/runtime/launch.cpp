#include "runtime/launch.h"

#include <algorithm>
#include <chrono>
#include <cstring>

namespace fusewright::runtime {
namespace {

/// Moves the rows that the window keeps to the start of its buffer, and returns the first that is still to be made.
int64_t slide(const Launch::LocalBuffer& window, std::byte* scratch, Range held, Range needed) {
  if (needed.begin < held.begin || needed.begin >= held.end) return needed.begin;
  const int64_t end = std::min(held.end, needed.end);
  std::byte* const start = scratch + window.offset;
  std::memmove(start, start + (needed.begin - held.begin) * window.row_bytes, (end - needed.begin) * window.row_bytes);
  return end;
}

}  // namespace

const Launch::LocalBuffer* Launch::find_local(BufferId buffer) const {
  const auto found = std::ranges::lower_bound(locals, buffer, {}, &LocalBuffer::buffer);
  return found != locals.end() && found->buffer == buffer ? &*found : nullptr;
}

int64_t Launch::scratch_bytes() const {
  int64_t most = 0;
  for (const Step& step : steps) most = std::max(most, step.bound->scratch_bytes);
  return local_bytes + most;
}

double Launch::cycles() const {
  double sum = 0;
  for (const Step& step : steps) sum += step.bound->cycles;
  return sum;
}

void Launch::run_task(int64_t task, std::byte** buffers, std::byte* scratch, double* step_seconds,
                      const AfterStep* after_step) const {
  using Clock = std::chrono::steady_clock;
  const int64_t row_part = goes_along_rows ? task / column_parts : task % row_parts;
  const int64_t column_part = goes_along_rows ? task % column_parts : task / row_parts;
  Range held;
  for (int64_t index = row_part * bands_per_task; index < (row_part + 1) * bands_per_task; ++index) {
    const Range rows = band(index);
    Range fed;
    if (feeder_steps > 0) {
      const Range needed = first_after_feeder().window_rows(rows);
      fed = {slide(*find_local(*steps[feeder_steps].kernel->window), scratch, held, needed), needed.end};
      held = needed;
    }
    // Kernels address a local buffer as if it were whole, so its start lies before the band.
    for (const LocalBuffer& local : locals) {
      buffers[local.buffer] = scratch + (local.offset - (local.of_feeder ? held : rows).begin * local.row_bytes);
    }
    Lookahead lookahead(operations / static_cast<double>(bands()));
    for (const auto& [buffer, bytes] : std::span(streams).first(index + 1 < bands() ? streams.size() : 0)) {
      const Range next = Range{0, bytes}.part(index + 1, bands());
      lookahead.add({buffers[buffer] + next.begin, buffers[buffer] + next.end});
    }
    for (size_t step = fed.size() > 0 ? 0 : feeder_steps; step < steps.size(); ++step) {
      const BoundKernel& kernel = *steps[step].bound;
      const Clock::time_point start = step_seconds != nullptr ? Clock::now() : Clock::time_point();
      kernel.run({buffers, scratch + local_bytes, lookahead}, step < feeder_steps ? fed : rows,
                 Range{0, kernel.columns}.part(column_part, column_parts));
      if (step_seconds != nullptr) step_seconds[step] += std::chrono::duration<double>(Clock::now() - start).count();
      if (after_step != nullptr) (*after_step)(*this, steps[step], step < feeder_steps ? fed : rows, buffers);
    }
  }
}

}  // namespace fusewright::runtime
