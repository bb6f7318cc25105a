#pragma once

#include <filesystem>
#include <memory>
#include <string>

#include "model/session.h"

namespace fusewright {

/// Tunes the model or verifies its plan, as the options ask, and makes its session. Errors name `source`.
std::shared_ptr<Session> open_session(const std::string& source, Graph graph, Options options);
/// The same for a file.
std::shared_ptr<Session> open_session(const std::filesystem::path& path, const Options& options);

}  // namespace fusewright
