#pragma once

#include "base/check.h"

namespace fusewright::compare {

/// The exit codes of msaccucmp.
enum class Status : uint8_t {
  Success = 0,
  Failed = 1,
  Usage = 2,
  MissingDump = 2,
  BadPath = 3,
  BadArgument = 6,
  CannotOpen = 7,
  BadData = 11,
  OutOfRange = 12,
  BadJson = 13,
  BadFolder = 18,
  CannotWrite = 19,
  NotComparable = 20,
  BadType = 21,
  BadLayout = 22,
  BadShape = 23,
  BadFileType = 24,
  BadConverter = 26,
  OpNotComparable = 30,
  BadMetric = 31,
  BadOverflowRecord = 35,
  NoOverflowInRecord = 36,
  BadTaskType = 37,
  BadNanoSizes = 39,
  BadSliceCount = 40,
  BadSlices = 47,
};

/// An error with an exit code of its own.
class Failure : public Error {
 public:
  Failure(Status status, const std::string& message) : Error(message), status_(status) {}
  Status status() const { return status_; }

 private:
  Status status_;
};

template <class... Args>
[[noreturn]] void refuse(Status status, fmt::format_string<Args...> format, Args&&... args) {
  throw Failure(status, fmt::format(format, std::forward<Args>(args)...));
}

/// Any other error comes from what a file holds.
inline Status status_of(const Error& error) {
  const auto* const failure = dynamic_cast<const Failure*>(&error);
  return failure != nullptr ? failure->status() : Status::BadData;
}

/// Runs `body`, and gives this exit code to any `Error` that leaves it.
template <class Body>
decltype(auto) with_status(Status status, const Body& body) {
  try {
    return body();
  } catch (const Error& error) {
    throw Failure(status, error.what());
  }
}

/// A run ends with its first failure.
inline void keep_first(Status& status, Status next) {
  if (status == Status::Success) status = next;
}

}  // namespace fusewright::compare
