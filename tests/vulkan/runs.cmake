# Runs the suites on Vulkan with the validation layers, and translates every kernel for Metal.
function(weft_add_vulkan_run name folder filter)
  add_test(NAME ${name} COMMAND ${folder}_tests --gtest_filter=${filter} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  # Lavapipe would spend far longer optimising a test's kernel than running it.
  set(environment WEFT_TEST_VULKAN=1 WEFT_VULKAN_CHECK=1 GALLIVM_PERF=nopt ${ARGN})
  set_tests_properties(${name} PROPERTIES LABELS vulkan ENVIRONMENT "${environment}"
    SKIP_REGULAR_EXPRESSION "Running 0 tests")
endfunction()

foreach(folder compiler nn notation ops optim train transforms vulkan)
  weft_add_vulkan_run(${folder}_vulkan ${folder} */vulkan WEFT_SOFTWARE_FLOAT64=1)
endforeach()
# As an Apple GPU, and as a separate card whose subgroups have 4 threads.
weft_add_vulkan_run(vulkan_as_metal vulkan */vulkan:-Only/Math.* WEFT_VULKAN_AS_METAL=1)
weft_add_vulkan_run(vulkan_soft_float64 vulkan Only/Math.* WEFT_VULKAN_AS_METAL=1 WEFT_SOFTWARE_FLOAT64=1)
weft_add_vulkan_run(vulkan_small_allocations vulkan Only/Runtime.AStepMay* WEFT_VULKAN_ALLOCATION=256K)
weft_add_vulkan_run(vulkan_as_card vulkan Only/Runtime.*:Only/Training.* WEFT_VULKAN_UNIFIED=0 LP_NATIVE_VECTOR_WIDTH=128)
