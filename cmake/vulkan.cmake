# The Vulkan back end, if its headers and glslang are there. Nothing of Vulkan is linked into the library.
option(WEFT_VULKAN "Build the back end for Vulkan and Metal, if what it needs is found" ON)

set(weft_has_vulkan OFF)
if(WEFT_VULKAN)
  find_path(WEFT_VULKAN_HEADERS vulkan/vulkan_core.h)
  find_path(WEFT_SPIRV_HEADERS spirv/unified1/spirv.hpp)
  # Some builds of glslang name these targets without looking for them.
  find_package(SPIRV-Tools CONFIG QUIET)
  find_package(SPIRV-Tools-opt CONFIG QUIET)
  find_package(SPIRV-Tools-link CONFIG QUIET)
  # glslang's package file stops CMake if its programs, which Debian ships apart, are missing.
  find_program(WEFT_GLSLANG_PROGRAM NAMES glslang glslangValidator)
  if(WEFT_GLSLANG_PROGRAM)
    find_package(glslang CONFIG QUIET)
  endif()
  if(WEFT_VULKAN_HEADERS AND WEFT_SPIRV_HEADERS AND TARGET glslang::glslang-default-resource-limits)
    set(weft_has_vulkan ON)
  else()
    message(STATUS "Building without Vulkan and Metal. scripts/setup.sh installs what they need.")
  endif()
endif()

set(weft_vulkan_folder ${PROJECT_SOURCE_DIR}/src/backends/vulkan)
if(weft_has_vulkan)
  list(FILTER weft_sources EXCLUDE REGEX "/backends/vulkan/(modules/|absent)")
else()
  list(FILTER weft_sources EXCLUDE REGEX "/backends/vulkan/")
  list(APPEND weft_sources ${weft_vulkan_folder}/absent.cpp)
  return()
endif()

add_library(weft_vulkan_headers INTERFACE)
target_include_directories(weft_vulkan_headers SYSTEM INTERFACE ${WEFT_VULKAN_HEADERS} ${WEFT_SPIRV_HEADERS})
set_source_files_properties(${weft_vulkan_folder}/translate.cpp PROPERTIES COMPILE_DEFINITIONS
  "WEFT_MODULE_FOLDER=\"${CMAKE_INSTALL_FULL_LIBDIR}\";WEFT_GLSLANG_VERSION=\"${glslang_VERSION}\"")

# Modules lie beside the library, which opens them on demand.
function(weft_add_module name)
  add_library(weft_${name} MODULE ${weft_vulkan_folder}/modules/${name}.cpp)
  target_link_libraries(weft_${name} PRIVATE ${ARGN})
  # A driver has its own copies of the same libraries.
  target_link_options(weft_${name} PRIVATE $<$<PLATFORM_ID:Linux>:LINKER:--exclude-libs,ALL>)
  set(weft_modules ${weft_modules} weft_${name} PARENT_SCOPE)
endfunction()

weft_add_module(glslang glslang::SPIRV glslang::glslang glslang::glslang-default-resource-limits)
install(TARGETS weft_glslang LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})

find_path(WEFT_SPIRV_CROSS_HEADERS spirv_cross_c.h PATH_SUFFIXES spirv_cross)
find_library(WEFT_SPIRV_CROSS spirv-cross-c-shared)
if(WEFT_BUILD_TESTS AND WEFT_SPIRV_CROSS_HEADERS AND WEFT_SPIRV_CROSS)
  weft_add_module(msl ${WEFT_SPIRV_CROSS})
  target_include_directories(weft_msl SYSTEM PRIVATE ${WEFT_SPIRV_CROSS_HEADERS})
endif()
