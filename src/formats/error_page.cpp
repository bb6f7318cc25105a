#include "formats/error_page.h"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "formats/web_page.h"

namespace fusewright {
namespace {

using nlohmann::json;

constexpr std::string_view kPage =
#include "error_page.inc"
    ;

/// As text, since JSON has no infinity.
json number(std::optional<double> value) { return value ? json(fmt::to_string(*value)) : json(); }

}  // namespace

std::string ErrorPage::html() const {
  json report{{"title", title},       {"verdict", verdict},     {"passed", passed},
              {"series", series},     {"bound", number(bound)}, {"chosen", chosen_row ? json(*chosen_row) : json()},
              {"rows", json::array()}};
  for (const auto& [caption, is_number] : columns)
    report["columns"].push_back({{"caption", caption}, {"kind", is_number ? "number" : ""}});
  for (const Row& row : rows) {
    json errors = json::array();
    for (const std::optional<double> error : row.errors) errors.push_back(number(error));
    report["rows"].push_back({{"name", row.name},
                              {"cells", row.cells},
                              {"errors", std::move(errors)},
                              {"kind", row.is_bad ? "bad" : ""},
                              {"details", row.details}});
  }
  return fill_page(kPage, report);
}

}  // namespace fusewright
