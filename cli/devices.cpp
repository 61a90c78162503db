// `weft devices`.
#include <nlohmann/json.hpp>

#include "backends/registry.hpp"
#include "commands.hpp"
#include "core/check.hpp"

namespace weft::cli {

void execute(const DevicesArguments& arguments, const Console& console) {
  using Json = nlohmann::ordered_json;
  Json list = Json::array();
  for (const DeviceReport& report : device_reports(/*in_full=*/true)) {
    list.push_back({{"name", report.name},
                    {"usable", report.usable},
                    {"description", report.description},
                    {"problem", report.problem.empty() ? Json() : Json(report.problem)}});
    if (arguments.json) continue;
    console.out << fmt::format("{:<8}{}\n", report.name, report.usable ? report.description : "not usable");
    if (!report.problem.empty()) console.out << fmt::format("{:<8}{}\n", "", report.problem);
  }
  if (arguments.json) console.out << list.dump(-1, ' ', false, Json::error_handler_t::replace) << '\n';
}

}  // namespace weft::cli
