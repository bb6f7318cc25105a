#pragma once

#include "compare/output.h"
#include "compare/pairing.h"

namespace fusewright::compare {

/// Writes the errors of each element, the worst of them and their extremes, in place of this tensor's earlier files.
void write_detail(const DetailPair& pair, const DetailOptions& options, const OutputFolder& folder);

}  // namespace fusewright::compare
