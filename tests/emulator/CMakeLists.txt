# Stand-ins for NVIDIA's libraries that run generated kernels on the CPU.
set(emulator_folder ${CMAKE_CURRENT_BINARY_DIR}/lib)
add_custom_target(emulator)

function(add_stand_in name major)
  add_library(emulator_${name} SHARED ${ARGN})
  set_target_properties(emulator_${name} PROPERTIES
    OUTPUT_NAME ${name} SOVERSION ${major} LIBRARY_OUTPUT_DIRECTORY ${emulator_folder})
  target_include_directories(emulator_${name} PRIVATE .. ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/include)
  # Sanitizers lose track of a stack that is switched under them.
  target_compile_options(emulator_${name} PRIVATE -O1 -fno-sanitize=all)
  add_dependencies(emulator emulator_${name})
endfunction()

add_stand_in(cuda 1 device.cpp fiber.cpp graph.cpp grid.cpp mailboxes.cpp memory.cpp module.cpp ptx.cpp stream.cpp
  ${PROJECT_SOURCE_DIR}/src/core/number.cpp)
target_link_libraries(emulator_cuda PRIVATE fmt::fmt ${CMAKE_DL_LIBS})

add_stand_in(cublasLt 13 cublaslt.cpp ${PROJECT_SOURCE_DIR}/src/core/number.cpp)
target_link_libraries(emulator_cublasLt PRIVATE emulator_cuda)

add_stand_in(cudnn 9 cudnn.cpp ${PROJECT_SOURCE_DIR}/src/core/number.cpp)
target_link_libraries(emulator_cudnn PRIVATE emulator_cuda)

add_stand_in(nvrtc 13 nvrtc.cpp)
target_link_libraries(emulator_nvrtc PRIVATE ${CMAKE_DL_LIBS})
target_compile_definitions(emulator_nvrtc PRIVATE
  WEFT_HOST_COMPILER="${CMAKE_CXX_COMPILER}" WEFT_PRELUDE="${CMAKE_CURRENT_SOURCE_DIR}/prelude.hpp")
# A new library makes the kernels in the disk cache stale, as a new prelude must.
set_property(TARGET emulator_nvrtc PROPERTY LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/prelude.hpp)

set(emulate ${PROJECT_BINARY_DIR}/emulate)
configure_file(emulate.sh.in ${emulate} @ONLY)

foreach(folder IN LISTS folders)
  add_test(NAME ${folder}_emulated COMMAND ${emulate} $<TARGET_FILE:${folder}_tests> --gtest_filter=*/cuda
    WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  # If the emulator did not start, every test would be skipped and the run would pass.
  set_tests_properties(${folder}_emulated PROPERTIES LABELS emulated
    FAIL_REGULAR_EXPRESSION "no cuda device" SKIP_REGULAR_EXPRESSION "Running 0 tests")
endforeach()
