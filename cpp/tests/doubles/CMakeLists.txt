# Stand-ins for the vendors' libraries, on the emulator. The core finds and loads them as it would
# the real ones, so it has no code for tests.
cmake_minimum_required(VERSION 3.20)
project(cucim_doubles LANGUAGES CXX)

add_subdirectory(../emulator emulator)
add_compile_options(-O1 -Wall -Wextra -Werror)

add_library(emulated_gpu SHARED gpu.cpp)
target_link_libraries(emulated_gpu PUBLIC emulator)

function(add_double name major folder source)
  add_library(${name} SHARED ${source})
  target_link_libraries(${name} PRIVATE emulated_gpu)
  set_target_properties(${name} PROPERTIES
    SOVERSION ${major} LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/${folder}/lib)
endfunction()

add_double(cuda 1 cuda cuda.cpp)
add_double(nvrtc 13 cuda rtc.cpp)
# Loaded with the driver, so that it is found ahead of a real NVRTC.
target_link_libraries(cuda PRIVATE -Wl,--no-as-needed nvrtc)
# The same without it, for tests of the real NVRTC.
add_double(driver_alone 1 driver_alone cuda.cpp)
set_target_properties(driver_alone PROPERTIES OUTPUT_NAME cuda)
add_double(cufile 0 cufile cufile.cpp)
add_double(amdhip64 7 rocm hip.cpp)
add_double(roctx64 4 rocm tracer.cpp)
add_double(hiprtc 7 rocm rtc.cpp)
target_compile_definitions(hiprtc PRIVATE IS_HIP)

# In a folder of its own, so that tests choose whether it is installed.
find_package(JPEG)
if(JPEG_FOUND)
  add_double(rocjpeg 1 rocjpeg rocjpeg.cpp)
  target_link_libraries(rocjpeg PRIVATE JPEG::JPEG)
  set_target_properties(rocjpeg PROPERTIES VERSION 1.3.70200)
endif()
