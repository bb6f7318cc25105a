#pragma once

#include <nanobind/nanobind.h>

#include <map>
#include <optional>
#include <string>

#include "fusewright/fusewright.h"

namespace fusewright::python {

using PinNames = std::map<std::string, std::string>;

/// Adds the class `Plan`.
void bind_plan(nanobind::module_& module);

/// From a `Plan`, a path or None.
std::optional<PrecisionPlan> to_plan(nanobind::handle plan);

/// From the arguments of `compile`; nothing without a tolerance. It borrows `metric`, and Ctrl-C stops it.
std::optional<Tuning> to_tuning(std::optional<double> tolerance, nanobind::handle samples, nanobind::handle metric,
                                const std::optional<PinNames>& pins);

/// Raises the warnings of a plan that has just been tuned and, if stderr is a terminal, summarises it there.
void report_tuning(const PrecisionPlan& plan);

/// With copies of the arrays. Errors name `subject`.
Feed to_owned_feed(const std::string& subject, nanobind::handle mapping);

}  // namespace fusewright::python
