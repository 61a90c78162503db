weft_require(CLI11 VERSION 2.1 APT libcli11-dev BREW cli11)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX "/main\\.cpp$")
add_library(weft_cli STATIC ${sources})
target_include_directories(weft_cli PUBLIC . PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(weft_cli PUBLIC weft PRIVATE CLI11::CLI11 fmt::fmt nlohmann_json::nlohmann_json)

# These run once and mostly instantiate other libraries' templates, which is slow to optimise.
set_source_files_properties(arguments.cpp checkpoint.cpp devices.cpp report.cpp PROPERTIES COMPILE_OPTIONS -O0)
set_source_files_properties(arguments.cpp PROPERTIES COMPILE_DEFINITIONS WEFT_VERSION="${PROJECT_VERSION}")

add_executable(weft_command main.cpp)
target_link_libraries(weft_command PRIVATE weft_cli)
file(RELATIVE_PATH to_libraries ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set_target_properties(weft_command PROPERTIES
  OUTPUT_NAME weft
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin
  INSTALL_RPATH "$<IF:$<PLATFORM_ID:Darwin>,@loader_path,$ORIGIN>/${to_libraries}")
install(TARGETS weft_command)
