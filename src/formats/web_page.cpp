#include "formats/web_page.h"

#include <nlohmann/json.hpp>

namespace fusewright {

std::string fill_page(std::string_view page, const nlohmann::json& report) {
  constexpr std::string_view kPlaceholder = "REPORT";
  const size_t place = page.find(kPlaceholder);
  std::string filled(page.substr(0, place));
  for (const char letter : report.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace))
    filled += letter == '<' ? "\\u003c" : std::string(1, letter);
  return filled.append(page.substr(place + kPlaceholder.size()));
}

}  // namespace fusewright
