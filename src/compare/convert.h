#pragma once

#include "compare/dump_folder.h"
#include "compare/output.h"
#include "formats/ascend_overflow.h"

namespace fusewright::compare {

/// Reads output `index` of a debug dump, and writes it as JSON.
ascend::OverflowRecord convert_overflow_record(const DumpFile& file, const ascend::Dump& dump, size_t index,
                                               const OutputFolder& folder);

/// Writes a tensor as it is stored, as .npy.
fs::path save_npy(const DumpFile& file, Slot slot, const StoredTensor& stored, const OutputFolder& folder);

}  // namespace fusewright::compare
