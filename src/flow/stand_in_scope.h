#pragma once

#include <functional>
#include <span>
#include <string>

namespace fusewright::flow {

/// A call of another engine's cluster that the native engine has taken.
struct TakenCall {
  const std::string& engine;
  std::span<const std::string> nodes;  ///< Their labels.
  const std::string& reason;
};

/// While it is the innermost on its thread, it hears of that thread's taken calls, and the user is not warned.
class StandInScope {
 public:
  explicit StandInScope(std::function<void(const TakenCall&)> listener);
  ~StandInScope();
  StandInScope(const StandInScope&) = delete;
  StandInScope& operator=(const StandInScope&) = delete;

  /// False if there is none to hear it.
  static bool report(const TakenCall& call);

 private:
  std::function<void(const TakenCall&)> listener_;
  const StandInScope* outer_;
};

}  // namespace fusewright::flow
