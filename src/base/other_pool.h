#pragma once

namespace fusewright {

/// While it lives, another library's threads are at work, so our idle workers sleep rather than spin against them.
class OtherPoolScope {
 public:
  OtherPoolScope();
  ~OtherPoolScope();
  OtherPoolScope(const OtherPoolScope&) = delete;
  OtherPoolScope& operator=(const OtherPoolScope&) = delete;
};

}  // namespace fusewright
