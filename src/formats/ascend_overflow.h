#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "fusewright/error.h"

/// The records that an Ascend device writes when an op overflows.
namespace fusewright::ascend {

/// A part of the device whose status is not zero.
struct Overflow {
  std::string unit;
  uint64_t task = 0;
  uint64_t stream = 0;
  uint64_t context = 0;
  uint64_t thread = 0;
  std::string status;
};

struct OverflowRecord {
  bool is_old = false;
  std::string json;  ///< Every field.
  std::vector<Overflow> overflows;
};

/// Throws `Unsupported` for an unknown kind of unit, and `Error` for damage.
OverflowRecord parse_overflow_record(std::string_view bytes);

}  // namespace fusewright::ascend
