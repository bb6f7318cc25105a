#pragma once

#include <fmt/format.h>

#include <stdexcept>
#include <utility>

#include "fusewright/error.h"

namespace fusewright {

/// Reports a fault in the user's model or input.
template <class... Args>
[[noreturn]] void fail(fmt::format_string<Args...> format, Args&&... args) {
  throw Error(fmt::format(format, std::forward<Args>(args)...));
}

/// Reports what may well be valid, but is beyond us.
template <class... Args>
[[noreturn]] void fail_unsupported(fmt::format_string<Args...> format, Args&&... args) {
  throw Unsupported(fmt::format(format, std::forward<Args>(args)...));
}

/// Reports a fault of our own.
[[noreturn]] inline void internal_error(std::string_view what) {
  throw std::logic_error(fmt::format("internal error: {}", what));
}

/// Runs `body`; an `Error` that leaves it is prefixed with `context()`, such as the file or the node.
template <class Context, class Body>
decltype(auto) in_context(const Context& context, const Body& body) {
  try {
    return body();
  } catch (const Unsupported& error) {
    fail_unsupported("{}: {}", context(), error.what());
  } catch (const Error& error) {
    fail("{}: {}", context(), error.what());
  }
}

}  // namespace fusewright
