# Builds the package in place, so that PYTHONPATH=build/python imports it, and installs it for the wheel.
find_package(Python 3.10 COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})
if(NOT Python_FOUND)
  message(FATAL_ERROR "The Python package needs Python 3.10 or later with its headers. Install them with\n"
                      "  sudo apt-get install python3-dev")
endif()
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
                OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
find_package(nanobind 3 CONFIG QUIET)
if(NOT nanobind_FOUND)
  message(FATAL_ERROR "The Python package needs nanobind. Run: ${Python_EXECUTABLE} -m pip install -U nanobind")
endif()

set(package ${CMAKE_CURRENT_BINARY_DIR}/weft)
file(GLOB sources CONFIGURE_DEPENDS src/*.cpp)
# Only a wheel for others uses the stable ABI, through which a call takes a little longer.
if(SKBUILD_SABI_COMPONENT)
  set(abi STABLE_ABI)
endif()
# A domain of its own, since weft adds to the types of its functions.
nanobind_add_module(weft_core NB_DOMAIN weft NB_SUPPRESS_WARNINGS ${abi} ${sources})
target_include_directories(weft_core PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_compile_definitions(weft_core PRIVATE WEFT_VERSION="${PROJECT_VERSION}")
target_link_libraries(weft_core PRIVATE weft_cli)
weft_compile_by_folder(weft_core)
set_target_properties(weft_core PROPERTIES OUTPUT_NAME _core LIBRARY_OUTPUT_DIRECTORY ${package})

file(GLOB_RECURSE earlier_links ${package}/*.py)
if(earlier_links)
  file(REMOVE ${earlier_links})
endif()
file(GLOB_RECURSE files CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/weft weft/*.py weft/py.typed)
foreach(file IN LISTS files)
  get_filename_component(folder ${package}/${file} DIRECTORY)
  file(MAKE_DIRECTORY ${folder})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/weft/${file} ${package}/${file} SYMBOLIC)
endforeach()

# torch.compile finds its back end by an entry point, which a package in a build folder must state too.
file(STRINGS ${PROJECT_SOURCE_DIR}/pyproject.toml entry_point REGEX "^weft = .*:backend")
string(REPLACE "\"" "" entry_point "${entry_point}")
set(metadata ${CMAKE_CURRENT_BINARY_DIR}/weft_in_place.dist-info)
file(WRITE ${metadata}/METADATA "Metadata-Version: 2.1\nName: weft-in-place\nVersion: ${PROJECT_VERSION}\n")
file(WRITE ${metadata}/entry_points.txt "[torch_dynamo_backends]\n${entry_point}\n")

nanobind_add_stub(weft_stubs MODULE weft._core RECURSIVE INCLUDE_PRIVATE PYTHON_PATH ${CMAKE_CURRENT_BINARY_DIR}
                  OUTPUT ${package}/_core/__init__.pyi PATTERN_FILE ${CMAKE_CURRENT_SOURCE_DIR}/stubs.pattern
                  DEPENDS weft_core)
add_custom_target(weft_python ALL)
add_dependencies(weft_python weft_stubs)

include(${PROJECT_SOURCE_DIR}/cmake/licences.cmake)

if(WEFT_BUILD_TESTS)
  add_test(NAME python COMMAND ${Python_EXECUTABLE} -m pytest WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  # The longest test, so it starts first.
  set_tests_properties(python PROPERTIES COST 1000 ENVIRONMENT PYTHONPATH=${CMAKE_CURRENT_BINARY_DIR})
endif()

if(SKBUILD)
  # The wheel carries the library and all that it links, apart from what every system has.
  set(origin $<IF:$<PLATFORM_ID:Darwin>,@loader_path,$ORIGIN>)
  set_target_properties(weft PROPERTIES INSTALL_RPATH ${origin})
  set_target_properties(weft_core PROPERTIES INSTALL_RPATH ${origin}/lib)
  install(TARGETS weft_core LIBRARY DESTINATION weft COMPONENT python)
  install(TARGETS weft RUNTIME_DEPENDENCY_SET bundled LIBRARY DESTINATION weft/lib COMPONENT python)
  if(weft_has_vulkan)
    set_target_properties(weft_glslang PROPERTIES INSTALL_RPATH ${origin})
    install(TARGETS weft_glslang RUNTIME_DEPENDENCY_SET bundled LIBRARY DESTINATION weft/lib COMPONENT python)
  endif()
  install(RUNTIME_DEPENDENCY_SET bundled DESTINATION weft/lib COMPONENT python
          PRE_EXCLUDE_REGEXES "^ld-" "^lib(c|m|dl|rt|pthread|gcc_s|stdc\\+\\+|z)\\." "^/usr/lib/")
  install(DIRECTORY ${package}/_core DESTINATION weft COMPONENT python)
  install(DIRECTORY ${weft_licence_folder} DESTINATION ${SKBUILD_METADATA_DIR} COMPONENT python)
endif()
