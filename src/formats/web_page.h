#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>

namespace fusewright {

/// Puts `report` in place of the word REPORT, which stands in a script element of the page. No text in the report can
/// end that element.
std::string fill_page(std::string_view page, const nlohmann::json& report);

}  // namespace fusewright
