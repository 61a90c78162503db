# Only headers, and no CMake package.
include(FindPackageHandleStandardArgs)

find_path(protozero_INCLUDE_DIR protozero/pbf_reader.hpp)
find_package_handle_standard_args(protozero REQUIRED_VARS protozero_INCLUDE_DIR)
