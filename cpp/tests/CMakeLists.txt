add_test(NAME package COMMAND ${CMAKE_COMMAND}
  -DBUILD=${PROJECT_BINARY_DIR} -DEXAMPLE=${PROJECT_SOURCE_DIR}/cpp/examples/read_region
  -DCOMPILER=${CMAKE_CXX_COMPILER} -P ${CMAKE_CURRENT_SOURCE_DIR}/package.cmake)

find_package(GTest)
if(NOT GTest_FOUND)
  message(WARNING "The C++ unit tests are left out: they need GoogleTest (libgtest-dev).")
  return()
endif()

add_subdirectory(doubles)

file(GLOB sources CONFIGURE_DEPENDS unit/*.cpp)
add_executable(unit_tests ${sources})
target_include_directories(unit_tests PRIVATE ../src ../kernels)
target_link_libraries(unit_tests PRIVATE cucim GTest::gtest_main)
add_dependencies(unit_tests amdhip64 hiprtc)

add_test(NAME unit COMMAND unit_tests)
set(doubles ${CMAKE_CURRENT_BINARY_DIR}/doubles)
set_tests_properties(unit PROPERTIES ENVIRONMENT
  "CUCIM_GPU_RUNTIME=hip;ROCM_HOME=${doubles}/rocm;CUCIM_JPEG_DECODER=kernels;CUCIM_KERNEL_CACHE=${doubles}/cache")
