# Stops the configuration with the command that installs what is missing.
function(weft_missing name apt_package brew_package)
  if(CMAKE_HOST_APPLE)
    set(command "brew install ${brew_package}")
  else()
    set(command "sudo apt-get install ${apt_package}")
  endif()
  message(FATAL_ERROR "weft needs ${name}, which was not found. Install it with\n"
                      "  ${command}\n"
                      "or run scripts/setup.sh, which installs everything that is missing.")
endfunction()

# weft_require(NAME [VERSION oldest] APT package BREW package): find_package, with that message. A macro, so that
# the caller sees the package's variables.
macro(weft_require name)
  cmake_parse_arguments(weft_package "" "VERSION;APT;BREW" "" ${ARGN})
  # Given a version, some packages would refuse every later major version.
  find_package(${name} QUIET)
  if(NOT ${name}_FOUND)
    weft_missing(${name} ${weft_package_APT} ${weft_package_BREW})
  elseif(${name}_VERSION AND weft_package_VERSION AND ${name}_VERSION VERSION_LESS weft_package_VERSION)
    message(FATAL_ERROR "weft needs ${name} ${weft_package_VERSION} or later, but found ${${name}_VERSION} in "
                        "${${name}_DIR}. Remove that and run scripts/setup.sh, or put a later one in "
                        "CMAKE_PREFIX_PATH.")
  endif()
endmacro()

function(weft_require_compiler id oldest)
  if(CMAKE_CXX_COMPILER_ID STREQUAL id AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS oldest)
    message(FATAL_ERROR "weft needs ${id} ${oldest} or later, but ${CMAKE_CXX_COMPILER} is "
                        "${CMAKE_CXX_COMPILER_VERSION}. Name another in CXX, and start with an empty build folder.")
  endif()
endfunction()
