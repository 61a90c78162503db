// Takes the place of this folder's other sources in a build without Vulkan's headers or glslang.
#include "backends/vulkan/backend.hpp"
#include "weft/error.hpp"

namespace weft::vulkan {
namespace {

constexpr const char* not_built =
    "weft was built without Vulkan and Metal. Run scripts/setup.sh, and build it again.";

}  // namespace

void check_usable(Device /*device*/) { throw DeviceError(not_built); }
std::unique_ptr<runtime::Backend> make_backend(int /*index*/) { throw DeviceError(not_built); }
std::optional<Gpu> best_hardware() { return std::nullopt; }
std::vector<DeviceReport> reports() { return {{.name = "vulkan", .problem = not_built}}; }

}  // namespace weft::vulkan
