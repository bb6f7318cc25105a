#include "cli/bench_report.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <span>

namespace fusewright::cli {
namespace {

using Json = nlohmann::ordered_json;

double ratio_to_ours(const BenchReport& report, const BenchRow& row) {
  return row.median_seconds / report.rows.front().median_seconds;
}

std::string row_text(const BenchReport& report, const BenchRow& row) {
  if (!row.failure.empty()) return fmt::format("{:16} failed: {}\n", row.name, row.failure);
  const std::string error = row.error ? fmt::format("{:.1e}", *row.error) : "unchecked";
  return fmt::format("{:16} {:10.3f} {:10.3f} {:12.0f} {:8.0f} {:>9}{} {:6.2f} {:7}  {}{}{}\n", row.name,
                     row.median_seconds * 1e3, row.p99_seconds * 1e3, row.first_run_seconds * 1e3,
                     static_cast<double>(row.peak_memory_bytes) / 1e6, error, report.exceeds_bound(row) ? "!" : " ",
                     ratio_to_ours(report, row), row.runs, row.version, row.setting.empty() ? "" : ", ", row.setting);
}

Json row_json(const BenchReport& report, const BenchRow& row) {
  if (!row.failure.empty()) return {{"name", row.name}, {"failure", row.failure}};
  return {{"name", row.name},
          {"version", row.version},
          {"setting", row.setting},
          {"runs", row.runs},
          {"median_ms", row.median_seconds * 1e3},
          {"p99_ms", row.p99_seconds * 1e3},
          {"first_run_ms", row.first_run_seconds * 1e3},
          {"peak_memory_mb", static_cast<double>(row.peak_memory_bytes) / 1e6},
          {"error", row.error ? Json(*row.error) : Json()},
          {"within_bound", row.error ? Json(!report.exceeds_bound(row)) : Json()},
          {"ratio", ratio_to_ours(report, row)}};
}

}  // namespace

double BenchReport::error_bound() const {
  const auto yardstick = std::ranges::find(rows, "onnxruntime", &BenchRow::name);
  const double theirs = yardstick == rows.end() ? 0 : yardstick->error.value_or(0);
  return std::isfinite(theirs) ? std::max(tolerance, 2 * theirs) : tolerance;
}

const BenchRow* BenchReport::rival() const {
  const BenchRow* fastest = nullptr;
  for (const BenchRow& peer : std::span(rows).subspan(1)) {
    const bool accurate = peer.error ? !exceeds_bound(peer) : peer.full_precision;
    if (!peer.failure.empty() || !accurate || !peer.same_instruction_set) continue;
    if (fastest == nullptr || peer.median_seconds < fastest->median_seconds) fastest = &peer;
  }
  return fastest;
}

std::string to_text(const BenchReport& report) {
  const BenchRow& ours = report.rows.front();
  std::string text = fmt::format("{} on {}, threads: {}\n\n{:16} {:>10} {:>10} {:>12} {:>8} {:>9}  {:>6} {:>7}\n",
                                 report.model, report.engine, report.threads, "", "median ms", "p99 ms", "first run ms",
                                 "peak MB", "error", "ratio", "runs");
  for (const BenchRow& row : report.rows) text += row_text(report, row);
  text += "\n";
  if (const BenchRow* const rival = report.rival()) {
    text +=
        fmt::format("Fusewright runs at {:.2f}x the speed of {}, the fastest peer {}.\n", ratio_to_ours(report, *rival),
                    rival->name, rival->error ? "within the error bound" : "at full precision");
  } else if (report.rows.size() > 1) {
    text += "No peer qualifies for a ratio.\n";
  }
  text += fmt::format("The floor of its kernels is {:.3f} ms, of which it reaches {:.0f}%.\n",
                      report.floor_seconds * 1e3, 100 * report.floor_seconds / ours.median_seconds);
  if (ours.error) {
    text += fmt::format("Error is relative L2 against the reference engine; ! marks one above the bound of {:.1e}.\n",
                        report.error_bound());
  }
  for (const std::string& note : report.notes) text += note + "\n";
  return text;
}

std::string to_json(const BenchReport& report) {
  Json rows = Json::array();
  for (const BenchRow& row : report.rows) rows.push_back(row_json(report, row));
  const BenchRow* const rival = report.rival();
  const Json whole{{"model", report.model},
                   {"engine", report.engine},
                   {"threads", report.threads},
                   {"contenders", rows},
                   {"error_bound", report.error_bound()},
                   {"rival", rival != nullptr ? Json(rival->name) : Json()},
                   {"ratio", rival != nullptr ? Json(ratio_to_ours(report, *rival)) : Json()},
                   {"floor_ms", report.floor_seconds * 1e3},
                   {"bandwidth_floor_ms", report.weight_seconds * 1e3},
                   {"notes", report.notes}};
  return whole.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

}  // namespace fusewright::cli
