#pragma once

#include "compare/table.h"

/// What a table comes to.
namespace fusewright::compare {

/// The text of advisor_summary.txt.
std::string advice(const Table& table);
/// The worst tensors, and how many were not compared.
std::string summary(const Table& table);
/// Why the table fails `--fail-above`; absent if it passes.
std::optional<std::string> first_breach(const Table& table, double bound);
/// One web page that needs no other file, with a plot of the error by tensor.
std::string web_page(const Table& table, const CompareOptions& options);

}  // namespace fusewright::compare
