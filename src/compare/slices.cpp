#include "compare/slices.h"

#include <algorithm>

#include "base/numbers.h"
#include "base/text.h"
#include "compare/status.h"
#include "compare/stored_tensor.h"
#include "formats/json_field.h"

namespace fusewright::compare {
namespace {

using ascend::TensorRecord;

/// From a list by thread, tensor and axis of the bounds of each slice.
void set_shapes(const std::optional<JsonField>& bounds, std::vector<ascend::Dump>& slices,
                std::vector<TensorRecord> ascend::Dump::* records) {
  const std::vector<JsonField> threads = bounds ? bounds->elements() : std::vector<JsonField>();
  for (size_t thread = 0; thread < std::min(threads.size(), slices.size()); ++thread) {
    const std::vector<JsonField> tensors = threads[thread].elements();
    std::vector<TensorRecord>& targets = slices[thread].*records;
    for (size_t index = 0; index < std::min(tensors.size(), targets.size()); ++index) {
      Shape shape;
      for (const JsonField& axis : tensors[index].elements())
        shape.push_back(axis["higher"].count() - axis["lower"].count());
      if (!shape.empty()) targets[index].shape = shape;
    }
  }
}

TensorRecord concatenate(const std::vector<ascend::Dump>& slices, size_t output, size_t axis) {
  TensorRecord whole = slices.front().outputs[output];
  std::vector<Tensor> parts;
  for (const ascend::Dump& slice : slices) {
    const TensorRecord& record = slice.outputs[output];
    const Tensor& part = parts.emplace_back(decode(record, HiFloat8::KeepCodes).tensor);
    Shape others = part.shape();
    const bool has_axis = axis < others.size() && axis < parts.front().shape().size();
    if (has_axis) others[axis] = parts.front().shape()[axis];
    if (!has_axis || others != parts.front().shape() || record.type != whole.type ||
        part.bytes() > record.payload.size()) {
      refuse(Status::BadSlices, "their outputs {} do not join along axis {}", output, axis);
    }
  }
  whole.shape = parts.front().shape();
  whole.shape[axis] = 0;
  for (const Tensor& part : parts) whole.shape[axis] += part.shape()[axis];
  const int64_t rows =
      count_elements(whole.shape) == 0 ? 0 : count_elements({whole.shape.begin(), whole.shape.begin() + axis});
  const auto bytes = std::make_shared<std::string>();
  bytes->reserve(count_elements(whole.shape) * size_of(parts.front().type()));
  for (int64_t row = 0; row < rows; ++row) {
    for (const Tensor& part : parts) {
      const size_t size = part.bytes() / rows;
      bytes->append(static_cast<const char*>(part.data()) + row * size, size);
    }
  }
  whole.payload = *bytes;
  whole.owner = bytes;
  return whole;
}

}  // namespace

SliceName split_slice_name(std::string_view name) {
  constexpr std::string_view kPrefix = "_sgt_graph_";
  constexpr std::string_view kSuffix = "_lxslice";
  if (const size_t start = name.rfind(kPrefix); start != std::string_view::npos) {
    const std::string_view rest = name.substr(start + kPrefix.size());
    const size_t end = rest.find('_');
    if (end != std::string_view::npos && is_digits(rest.substr(0, end))) name = rest.substr(end + 1);
  }
  const size_t start = name.rfind(kSuffix);
  const auto slice = start == std::string_view::npos ? std::nullopt : to_number(name.substr(start + kSuffix.size()));
  return {slice ? name.substr(0, start) : name, slice};
}

ascend::Dump merge_slices(std::vector<ascend::Dump> slices, size_t latest) {
  const nlohmann::json document = parse_json(slices.front().first_attribute);
  const JsonField plan(document, "");
  const auto expected = plan["slice_instance_num"].count<size_t>();
  if (expected != slices.size()) refuse(Status::BadSliceCount, "there are {} of {}", slices.size(), expected);
  const bool by_thread = plan["threadMode"].integer() == 1;
  if (by_thread) {
    set_shapes(plan.find("input_tensor_slice"), slices, &ascend::Dump::inputs);
    set_shapes(plan.find("output_tensor_slice"), slices, &ascend::Dump::outputs);
  }
  ascend::Dump merged = slices.front();
  const std::vector<JsonField> cuts = plan["outputCutList"].elements();
  for (const ascend::Dump& slice : slices) {
    if (slice.outputs.size() != merged.outputs.size()) refuse(Status::BadSlices, "their numbers of outputs differ");
  }
  for (size_t output = 0; output < merged.outputs.size(); ++output) {
    const Shape parts = output < cuts.size() ? cuts[output].shape() : Shape();
    const auto cut = std::ranges::find_if(parts, [](int64_t count) { return count != 1; });
    merged.outputs[output] =
        cut == parts.end() ? slices[latest].outputs[output] : concatenate(slices, output, cut - parts.begin());
    if (cut != parts.end() && !by_thread) merged.outputs[output].original_shape.clear();  // It was one slice's.
  }
  return merged;
}

}  // namespace fusewright::compare
