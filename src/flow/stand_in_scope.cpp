#include "flow/stand_in_scope.h"

#include <utility>

namespace fusewright::flow {
namespace {

thread_local const StandInScope* innermost = nullptr;

}  // namespace

StandInScope::StandInScope(std::function<void(const TakenCall&)> listener)
    : listener_(std::move(listener)), outer_(std::exchange(innermost, this)) {}

StandInScope::~StandInScope() { innermost = outer_; }

bool StandInScope::report(const TakenCall& call) {
  if (innermost != nullptr) innermost->listener_(call);
  return innermost != nullptr;
}

}  // namespace fusewright::flow
