#include "backends/cpu/run/machine.hpp"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <thread>

#include "core/type.hpp"

namespace weft::cpu {
namespace {

// The text after the first line's `key`, or nothing.
std::string find_line(const char* path, std::string_view key) {
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) {
    if (line.starts_with(key)) return line.substr(key.size());
  }
  return "";
}

// A quota of "max" or -1 is none.
int64_t within_quota(int64_t cores, std::istream& quota_text, std::istream& period_text) {
  int64_t quota = 0;
  int64_t period = 0;
  quota_text >> quota;
  period_text >> period;
  return quota > 0 && period > 0 ? std::min(cores, ceil_div(quota, period)) : cores;
}

}  // namespace

int available_cores() {
  int64_t cores = std::max(1U, std::thread::hardware_concurrency());
#ifdef __linux__
  if (cpu_set_t mask; sched_getaffinity(0, sizeof(mask), &mask) == 0) cores = CPU_COUNT(&mask);
#endif
  // Version 2 of control groups: every ancestor's quota applies.
  for (std::string group = find_line("/proc/self/cgroup", "0::");; group.resize(group.rfind('/'))) {
    std::ifstream limit("/sys/fs/cgroup" + group + "/cpu.max");
    cores = within_quota(cores, limit, limit);
    if (group.find('/') == std::string::npos) break;
  }
  std::ifstream quota("/sys/fs/cgroup/cpu/cpu.cfs_quota_us");
  std::ifstream period("/sys/fs/cgroup/cpu/cpu.cfs_period_us");
  return static_cast<int>(within_quota(cores, quota, period));
}

int64_t second_level_cache_bytes() {
#ifdef _SC_LEVEL2_CACHE_SIZE
  return std::max<int64_t>(0, sysconf(_SC_LEVEL2_CACHE_SIZE));
#else
  return 0;
#endif
}

std::string processor_name() {
  const std::string line = find_line("/proc/cpuinfo", "model name");
  const size_t start = line.find_first_not_of(" \t:");
  return start == std::string::npos ? "CPU" : line.substr(start);
}

}  // namespace weft::cpu
