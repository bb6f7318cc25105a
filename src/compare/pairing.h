#pragma once

#include "compare/dump_folder.h"
#include "compare/layouts.h"
#include "compare/scorer.h"

/// The ways of finding which tensors belong together. Each gives the table of their metrics.
namespace fusewright::compare {

/// Two folders of dumps, and what is asked of them.
struct Sides {
  const CompareOptions& options;
  const DumpFolder& mine;
  const DumpFolder& golden;

  /// With the columns that these call for, and no rows.
  Table empty_table(const Scorer& scorer) const;
};

/// Two tensors of one shape and layout, for `--op_name`.
struct DetailPair {
  View mine;
  View golden;
  std::string axes;  ///< A letter for each.
  std::string my_names;
  std::string golden_names;
};

/// Dumps against dumps, by the names of their ops.
Table compare_by_name(const Sides& sides, Scorer& scorer);
DetailPair pair_by_name(const Sides& sides);

/// By the options' rule files.
Table compare_by_rules(const Sides& sides, Scorer& scorer);
DetailPair pair_by_rules(const Sides& sides);

/// Whether the name is that of a .npz or safetensors file.
bool is_archive(const fs::path& path);
/// Two folders of .npy files and archives, or two archives, by the names of their arrays.
Table compare_arrays(const CompareOptions& options, Scorer& scorer);

/// Two .h5 files that PyTorch dumped.
Table compare_pytorch(const CompareOptions& options, Scorer& scorer);
/// Writes the rows with a poor cosine or none, and their tensors.
void save_pytorch_failures(const CompareOptions& options, Table table, const fs::path& folder);

}  // namespace fusewright::compare
