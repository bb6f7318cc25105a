#pragma once

#include <filesystem>
#include <memory>
#include <string>

#include "engines/xla/pjrt/api.h"

namespace fusewright::pjrt {

class Plugin;

/// Gives a thing back to its plug-in, except in a forked child, which lacks the threads that this may wait for.
struct Release {
  const Plugin* plugin;
  Entry destroy;
  void operator()(Handle handle) const;
};
using Owned = std::unique_ptr<void, Release>;

/// A loaded library of the PJRT C API. It is never unloaded.
class Plugin {
 public:
  /// Throws `Error` if the file is not a plug-in, or is too old a one.
  explicit Plugin(const std::filesystem::path& path);

  /// Tells this build of it from others.
  const std::string& identity() const { return identity_; }

  /// Throws `Error` in a forked child, which has none of its threads.
  void require_same_process() const;

  /// Sets the record's size, and returns it with the results. A failure is an `Error` in the plug-in's words.
  template <class Arguments>
  Arguments call(Entry entry, Arguments arguments) const {
    require_same_process();
    arguments.record.size = sizeof arguments;
    check(invoke(entry, &arguments));
    return arguments;
  }
  std::string describe(Entry entry, Handle subject) const;
  Owned own(Handle handle, Entry destroy) const;
  /// Throws `Error` for any but null.
  void check(Handle error) const;
  /// Null if it has none of this kind.
  const Extension* extension(int kind) const;

 private:
  friend Release;

  Handle invoke(Entry entry, void* arguments) const;
  /// The two functions on errors return nothing.
  void invoke_on_error(Entry entry, void* arguments) const;
  void discard(Handle error) const;

  const Table* table_;
  std::string identity_;
  int64_t forks_;
};

}  // namespace fusewright::pjrt
