#pragma once

#include "model/explain.h"

namespace fusewright {

/// One web page that needs no other file: the graph by engine and precision, and each kernel's time against its floor.
std::string explain_page(const Session& session, const Explanation& explanation);

}  // namespace fusewright
