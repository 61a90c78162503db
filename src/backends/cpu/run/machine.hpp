// What the operating system says about the processor.
#pragma once

#include <cstdint>
#include <string>

namespace weft::cpu {

/// The cores that this process may keep busy, given its affinity mask and its control group's quota.
int available_cores();

/// Of one core; 0 where the system does not say.
int64_t second_level_cache_bytes();

/// Such as "AMD EPYC"; "CPU" where the system does not say.
std::string processor_name();

}  // namespace weft::cpu
