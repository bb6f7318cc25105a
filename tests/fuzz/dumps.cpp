#include "dumps.h"

#include "compare/alignment.h"
#include "compare/rules.h"
#include "compare/slices.h"
#include "formats/ascend_overflow.h"
#include "formats/byte_reader.h"
#include "formats/kernel_map.h"
#include "formats/safetensors.h"
#include "metrics/metrics.h"

namespace fusewright::fuzz {
namespace {

using namespace compare;

void measure(const View& view) {
  Team alone(1);
  if (view.elements() > 0) measure_metrics(view, view, alone);
}

void use_record(const ascend::TensorRecord& record) {
  const StoredTensor stored = decode(record);
  overflow_verdict(stored.tensor);
  measure(restore(stored, {}).view);
  for (const std::string_view layout : {"NCHW", "HWCN", "ND", "NCDHW", "FRACTAL_Z"}) {
    try {
      const View view = to_layout(stored, layout, original_shape_for(stored, layout));
      numpy_copy(view.dense());
      measure(align(stored, {crop(view, stored.original_shape), layout}, {}).view);
    } catch (const Error&) {
      continue;  // Most layouts do not suit most tensors.
    }
  }
}

void use_dump(ascend::Dump dump) {
  if (!dump.first_attribute.empty()) dump = merge_slices({dump, dump}, 0);
  for (const ascend::TensorRecord& record : dump.inputs) use_record(record);
  for (const ascend::TensorRecord& record : dump.outputs) {
    use_record(record);
    if (record.type == 4) ascend::parse_overflow_record(record.payload);
  }
}

void use_rules(const fs::path& file) {
  const Rules rules({.fusion_rules = file, .quantisation_rules = file, .unfused_rules = file});
  for (const Rules::Group& group : rules.groups()) {
    originals_of(group);
    for (const ascend::GraphOp* op : group) {
      rules.is_incomparable(*op);
      for (const Role role : {Role::Input, Role::Output}) {
        for (int64_t index = 0; index < 3; ++index) rules.partner(*op, {role, index});
      }
    }
  }
}

void use_kernel_map(const fs::path& file) {
  const fs::path folder = file.string() + "-dump";
  create_directories(folder);
  copy_file(file, folder / "kernels.json", fs::copy_options::overwrite_existing);
  if (const auto tensors = read_kernel_map(folder)) write_kernel_map(folder, *tensors);
}

}  // namespace

std::string mutate_dump(const std::string& bytes, Random& random) try {
  ByteReader reader(bytes);
  const std::string header = mutate_message(std::string(reader.take(reader.number<uint64_t>())), random);
  const uint64_t length = header.size();
  return std::string(reinterpret_cast<const char*>(&length), sizeof length).append(header).append(reader.rest());
} catch (const Error&) {
  return bytes;  // An earlier change broke its length.
}

void use_compared_file(const std::string& kind, const fs::path& file) {
  if (kind == ".rules") use_rules(file);
  if (kind == ".map") use_kernel_map(file);
  if (kind == ".dump" || kind == ".nano" || kind == ".dump1")
    use_dump(ascend::read_dump(file, kind == ".dump1" ? 1 : 2));
  if (kind != ".safetensors") return;
  for (const LazyTensor& tensor : list_safetensors(file)) measure(tensor.load());
}

}  // namespace fusewright::fuzz
