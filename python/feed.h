#pragma once

#include <nanobind/nanobind.h>

#include <string>
#include <vector>

#include "fusewright/fusewright.h"

namespace fusewright::python {

/// A Python mapping as a `Feed`, with the arrays that its tensors point into.
class BorrowedFeed {
 public:
  /// Errors start with `context`.
  BorrowedFeed(const std::string& context, nanobind::handle mapping);

  const Feed& feed() const { return feed_; }

 private:
  std::vector<nanobind::object> arrays_;
  Feed feed_;
};

}  // namespace fusewright::python
