// A Profile's table and its trace.
#include "weft/profile.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "core/bytes.hpp"
#include "core/check.hpp"
#include "io/file.hpp"
#include "io/text.hpp"
#include "tensor/observers.hpp"

namespace weft {

Profile::Profile() : recording_(std::make_shared<detail::Recording>()) {
  detail::expect_observers();
  detail::observers().recordings.push_back(recording_);
}

Profile::~Profile() { stop(); }

void Profile::stop() {
  const std::lock_guard lock(recording_->mutex);
  recording_->is_open = false;
}

std::vector<KernelProfile> Profile::kernels() const {
  const std::lock_guard lock(recording_->mutex);
  std::vector<KernelProfile> sorted = recording_->kernels;
  std::ranges::stable_sort(sorted, std::greater(), &KernelProfile::seconds);
  return sorted;
}

std::string Profile::table() const {
  const std::vector<KernelProfile> all = kernels();
  double total = 0;
  for (const KernelProfile& kernel : all) total += kernel.seconds;
  constexpr std::string_view heading =
      "        ms  share    calls  us a call   bytes a call     GB/s    Gop/s  device  name\n";
  std::string text(heading);
  for (const auto& [name, device, calls, seconds, bytes, operations] : all) {
    const double nanoseconds = std::max(seconds * 1e9, 1.0);
    text +=
        fmt::format("{:10.3f} {:5.1f}% {:8} {:10.1f} {:>14} {:8.1f} {:8.1f}  {:7} {}\n", seconds * 1e3,
                    100 * seconds / std::max(total, 1e-12), calls, seconds * 1e6 / static_cast<double>(calls),
                    bytes_text(bytes / calls), static_cast<double>(bytes) / nanoseconds,
                    operations / nanoseconds, device.name(), io::printable(name));
  }
  return text + fmt::format("{:10.3f} in all\n", total * 1e3);
}

void Profile::save(const std::string& path) const {
  using Json = nlohmann::json;
  const auto text_of = [](const Json& event) {
    return event.dump(-1, ' ', false, Json::error_handler_t::replace);
  };
  const std::lock_guard lock(recording_->mutex);
  std::string text =
      R"({"traceEvents": [)"
      "\n" +
      text_of({{"ph", "M"}, {"pid", 1}, {"name", "process_name"}, {"args", {{"name", "weft"}}}});
  // Each device has a track.
  std::map<std::string, size_t> tracks;
  for (const auto& [index, start, seconds] : recording_->events) {
    const KernelProfile& kernel = recording_->kernels[index];
    const auto [track, is_new] = tracks.try_emplace(kernel.device.name(), tracks.size() + 1);
    if (is_new) {
      text += ",\n" + text_of({{"ph", "M"},
                               {"pid", 1},
                               {"tid", track->second},
                               {"name", "thread_name"},
                               {"args", {{"name", track->first}}}});
    }
    // Whole nanoseconds, so that rounding never makes two events overlap.
    const double first = std::ceil(start * 1e9);
    const double length = std::max(std::floor((start + seconds) * 1e9) - first - 1, 0.0);
    text += ",\n" + text_of({{"ph", "X"},
                             {"pid", 1},
                             {"tid", track->second},
                             {"name", kernel.name},
                             {"ts", first / 1e3},
                             {"dur", length / 1e3},
                             {"args", {{"bytes", kernel.bytes / kernel.calls}}}});
  }
  io::write_file(path, text + "\n]}\n");
}

}  // namespace weft
