// What the operating system says about the processor.
#pragma once

#include <string>

namespace weft::cpu {

/// The cores that this process may keep busy, given its affinity mask and its control group's quota.
int available_cores();

/// Such as "AMD EPYC"; "CPU" where the system does not say.
std::string processor_name();

}  // namespace weft::cpu
