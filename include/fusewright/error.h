#pragma once

#include <stdexcept>

namespace fusewright {

/// A fault in what the caller gave us. The message names the file, the node or input, and the cause.
/// Faults in Fusewright itself are `std::logic_error`.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// The model or input may well be valid, but uses what Fusewright lacks.
class Unsupported : public Error {
 public:
  using Error::Error;
};

}  // namespace fusewright
