#include "core/host_memory.hpp"

#include <unistd.h>

#include <algorithm>
#include <fstream>

namespace weft {

std::optional<int64_t> control_group_memory(const std::string& root) {
  std::optional<int64_t> least;
  std::ifstream groups(root + "/proc/self/cgroup");
  // A line is "number:controllers:group", and version 2 names no controller.
  for (std::string number, controllers, group; std::getline(groups, number, ':') &&
                                               std::getline(groups, controllers, ':') &&
                                               std::getline(groups, group);) {
    const bool unified = controllers.empty();
    if (!unified && (',' + controllers + ',').find(",memory,") == std::string::npos) continue;
    for (;; group.resize(group.rfind('/'))) {
      std::ifstream file(unified ? root + "/sys/fs/cgroup" + group + "/memory.max"
                                 : root + "/sys/fs/cgroup/memory" + group + "/memory.limit_in_bytes");
      if (int64_t limit = 0; file >> limit) least = std::min(limit, least.value_or(limit));
      if (group.find('/') == std::string::npos) break;
    }
  }
  return least;
}

int64_t host_memory() {
  const int64_t machine = int64_t{::sysconf(_SC_PHYS_PAGES)} * ::sysconf(_SC_PAGESIZE);
  return std::min(machine > 0 ? machine : INT64_MAX, control_group_memory().value_or(INT64_MAX));
}

}  // namespace weft
