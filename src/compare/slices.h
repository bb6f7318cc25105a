#pragma once

#include <optional>

#include "formats/ascend_dump.h"

/// An op that the device cut into slices leaves a dump for each.
namespace fusewright::compare {

struct SliceName {
  std::string_view op;
  std::optional<int64_t> slice;
};

/// Takes a prefix up to `_sgt_graph_N_`, and `_lxsliceK`, off the name.
SliceName split_slice_name(std::string_view name);

/// The first slice's inputs, and the outputs of all joined. An output that was not cut is that of slice `latest`.
ascend::Dump merge_slices(std::vector<ascend::Dump> slices, size_t latest);

}  // namespace fusewright::compare
