#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "compare/status.h"
#include "fusewright/tensor.h"

/// The commands of Huawei's msaccucmp, which docs/msaccucmp.md describes. Each returns its exit code, or throws an
/// `Error` that `status_of` has a code for.
namespace fusewright::compare {

namespace fs = std::filesystem;

enum class Role : uint8_t { Input, Output };

inline std::string_view name_of(Role role) { return role == Role::Input ? "input" : "output"; }

/// An input or output of an op.
struct Slot {
  Role role = Role::Output;
  int64_t index = 0;
};

/// For one tensor, element by element.
struct DetailOptions {
  std::string op;
  Slot slot;
  int64_t worst_count = 20;
  int64_t lines_per_file = 1'000'000;
  bool every_element = true;
};

struct CompareOptions {
  fs::path mine;
  fs::path golden;
  fs::path output = ".";
  fs::path fusion_rules;
  fs::path quantisation_rules;
  fs::path unfused_rules;
  fs::path scripts;
  fs::path page;
  std::string algorithms = "all";
  std::string algorithm_options;
  std::optional<std::string> range;
  std::optional<std::string> selection;
  std::optional<DetailOptions> detail;
  std::optional<double> fail_above;
  int64_t element_limit = 0;
  int version = 2;
  bool mapping_only = false;
  bool detect_overflow = false;
  bool advise = false;
  bool merge_slices = true;
  std::optional<bool> save_failures;

  bool picks_ops() const { return range || selection; }
  bool has_rules() const { return !fusion_rules.empty() || !quantisation_rules.empty() || !unfused_rules.empty(); }
};

struct ConvertOptions {
  std::string dumps;  ///< A file, a folder, or files joined by commas.
  fs::path output = ".";
  fs::path scripts;
  std::string file_type = "npy";
  std::optional<std::string> layout;
  std::optional<Slot> slot;
  Shape shape;
  int version = 2;
};

Status compare_command(CompareOptions options);
Status file_compare_command(const fs::path& mine, const fs::path& golden, const fs::path& output);
Status convert_command(ConvertOptions options);
Status overflow_command(const fs::path& dumps, const fs::path& output, int64_t count);

}  // namespace fusewright::compare
