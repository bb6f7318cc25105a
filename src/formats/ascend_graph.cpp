#include "formats/ascend_graph.h"

#include "base/check.h"
#include "base/mapped_file.h"
#include "base/text.h"
#include "formats/json_field.h"

namespace fusewright::ascend {
namespace {

std::vector<JsonField> list_at(const JsonField& owner, const std::string& key) {
  const std::optional<JsonField> list = owner.find(key);
  return list ? list->elements() : std::vector<JsonField>();
}

/// Protocol Buffers' JSON leaves out zeros and empty lists, and may quote a 64-bit integer.
class Attributes {
 public:
  explicit Attributes(const JsonField& owner) {
    for (const JsonField& attribute : list_at(owner, "attr")) {
      if (const auto value = attribute.find("value")) values_.insert_or_assign(attribute["key"].text(), *value);
    }
  }

  bool has(const std::string& key) const { return values_.contains(key); }
  std::optional<JsonField> find(const std::string& key, const std::string& kind) const {
    return has(key) ? values_.at(key).find(kind) : std::nullopt;
  }
  std::string text(const std::string& key) const {
    const std::optional<JsonField> value = find(key, "s");
    return value ? value->text() : "";
  }
  std::vector<JsonField> list(const std::string& key, const std::string& kind) const {
    const std::optional<JsonField> value = find(key, "list");
    return value ? list_at(*value, kind) : std::vector<JsonField>();
  }

 private:
  std::map<std::string, JsonField> values_;
};

int64_t integer_of(const JsonField& field) {
  const std::optional<int64_t> quoted = field.value().is_string() ? to_number(field.text()) : std::nullopt;
  return quoted ? *quoted : field.integer();
}

GraphOutput read_output(const JsonField& field, int64_t position) {
  const Attributes attributes(field);
  GraphOutput output{.origin = {attributes.text("_datadump_origin_name"), position},
                     .layout = attributes.text("_datadump_origin_format")};
  if (const auto type = field.find("dtype")) output.type = type->text();
  if (const auto index = attributes.find("_datadump_origin_output_index", "i"))
    output.origin.index = integer_of(*index);
  if (output.layout.empty()) output.layout = attributes.text("origin_format");
  for (const JsonField& size : attributes.list("origin_shape", "i")) output.shape.push_back(integer_of(size));
  return output;
}

GraphOp read_op(const JsonField& field) {
  const Attributes attributes(field);
  GraphOp op{.name = field["name"].text(),
             .type = field["type"].text(),
             .l1_group = attributes.text("_L1_fusion_sub_graph_no")};
  if (const auto id = field.find("id")) op.id = integer_of(*id);
  if (const auto flag = attributes.find("_datadump_is_multiop", "b")) op.is_multiop = flag->flag();
  if (const std::string key = "_datadump_original_op_names"; attributes.has(key)) {
    op.originals.emplace();
    for (const JsonField& name : attributes.list(key, "s")) {
      if (!name.text().empty()) op.originals->push_back(name.text());
    }
  }
  for (const JsonField& input : list_at(field, "input")) {
    const std::string text = input.text();
    if (text.empty() || text.ends_with(":-1")) continue;
    const size_t colon = text.rfind(':');
    const std::string index = colon == std::string::npos ? "" : text.substr(colon + 1);
    input.require(is_digits(index) && to_number(index), "of the form producer:0");
    op.inputs.push_back({text.substr(0, colon), *to_number(index)});
  }
  int64_t position = 0;
  for (const JsonField& output : list_at(field, "output_desc")) {
    if (output.find("attr")) op.outputs.push_back(read_output(output, position));
    ++position;
  }
  return op;
}

}  // namespace

GraphFile read_graph_file(const std::filesystem::path& path) {
  const MappedFile file(path);
  return in_context([&] { return fmt::format("cannot read '{}'", path.string()); },
                    [&] {
                      const nlohmann::json document = parse_json(file.bytes());
                      GraphFile graphs;
                      for (const JsonField& graph : JsonField(document, "")["graph"].elements()) {
                        if (const auto name = graph.find("name")) graphs.graph_names.push_back(name->text());
                        for (const JsonField& op : graph["op"].elements()) graphs.ops.push_back(read_op(op));
                      }
                      return graphs;
                    });
}

}  // namespace fusewright::ascend
