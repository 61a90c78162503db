weft_require(GTest VERSION 1.11 APT "libgtest-dev libgmock-dev" BREW googletest)
if(NOT TARGET GTest::gmock)
  weft_missing(GoogleMock libgmock-dev googletest)
endif()

# Tests run in moments; optimising them would only lengthen the build.
add_compile_options(-O0)
# Apple's library has std::jthread only on request.
add_compile_options($<$<CXX_COMPILER_ID:AppleClang>:-fexperimental-library>)
add_link_options($<$<CXX_COMPILER_ID:AppleClang>:-fexperimental-library>)

add_library(weft_test_support INTERFACE)
target_include_directories(weft_test_support INTERFACE ${PROJECT_SOURCE_DIR}/src .)
add_library(weft_test_verifying OBJECT support/verifying.cpp)
target_sources(weft_test_support INTERFACE $<TARGET_OBJECTS:weft_test_verifying>)
target_link_libraries(weft_test_support INTERFACE weft fmt::fmt hwy::hwy GTest::gmock GTest::gtest_main)

# One program for each folder that holds *_test.cpp files.
file(GLOB test_files CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} */*_test.cpp)
list(TRANSFORM test_files REPLACE "/.*" "" OUTPUT_VARIABLE folders)
list(REMOVE_DUPLICATES folders)
if(NOT weft_has_vulkan)
  list(REMOVE_ITEM folders vulkan)
endif()
foreach(folder IN LISTS folders)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  add_executable(${folder}_tests ${sources})
  target_link_libraries(${folder}_tests PRIVATE weft_test_support)
  weft_compile_by_folder(${folder}_tests)
  add_test(NAME ${folder} COMMAND ${folder}_tests WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
endforeach()
target_link_libraries(io_tests PRIVATE ZLIB::ZLIB)
target_link_libraries(onnx_tests PRIVATE weft_c)
target_link_libraries(cli_tests PRIVATE weft_cli nlohmann_json::nlohmann_json ZLIB::ZLIB)
add_dependencies(cli_tests weft_command)

if(WEFT_SANITIZE)
  set(sanitizer_flag -fsanitize=${WEFT_SANITIZE})
endif()
add_test(NAME package COMMAND ${CMAKE_COMMAND} -DBUILD=${PROJECT_BINARY_DIR} -DGENERATOR=${CMAKE_GENERATOR}
  -DCOMPILER=${CMAKE_CXX_COMPILER} "-DFLAGS=${CMAKE_CXX_FLAGS} ${sanitizer_flag}"
  -P ${CMAKE_CURRENT_SOURCE_DIR}/package/check.cmake)

if(weft_has_vulkan)
  include(vulkan/runs.cmake)
endif()
if(CMAKE_SYSTEM_NAME STREQUAL "Linux")
  add_subdirectory(emulator)
endif()
