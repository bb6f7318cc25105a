#pragma once

#include "compare/commands.h"

namespace fusewright::compare {

/// Stands in a cell for what was not computed.
inline const std::string kAbsent = "NaN";

/// One pair of tensors, or the place of one that is missing.
struct Row {
  struct Side {
    std::string name = kAbsent;
    std::string type = kAbsent;
    std::string address = kAbsent;
    std::string path = kAbsent;
  };

  int64_t index = 0;
  int64_t sequence = 0;
  std::string op_type = kAbsent;
  std::string tensor = kAbsent;
  std::string shape = kAbsent;
  std::string overflow = kAbsent;
  Side mine;
  Side golden;
  std::vector<std::string> cells;  ///< One for each metric, or none.
  std::string reason;
  std::optional<double> error;  ///< The relative L2 error; absent if the two were not compared.
  bool is_expected = false;     ///< That it has no error: devices dump neither inputs nor constants.

  void name_tensor(std::string_view op, Slot slot) {
    tensor = fmt::format("{}:{}:{}", op, name_of(slot.role), slot.index);
  }
  /// What people know it by.
  const std::string& label() const;
};

struct Table {
  enum class Form : uint8_t { Dumps, Mapping, PyTorch };

  Form form = Form::Dumps;
  bool has_sequence = false;
  bool has_my_address = false;
  bool has_golden_address = false;
  bool has_overflow = false;
  std::vector<std::string> metrics;
  std::vector<Row> rows;
  Status status = Status::Success;

  std::string csv() const;
  /// As the row shows it; absent if it shows none.
  std::optional<double> cosine(const Row& row) const;
  /// Reports the error as the reason why the row has no metrics, and as the status if that is the first.
  void blame(Row& row, const Error& error);
};

}  // namespace fusewright::compare
