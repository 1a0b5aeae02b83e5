# A project of its own too, so that the Python tests can build it without the rest.
cmake_minimum_required(VERSION 3.20)
project(cucim_emulator LANGUAGES CXX)

set(EMULATOR_CACHE_DIR "${CMAKE_CURRENT_BINARY_DIR}/kernels" CACHE PATH "Compiled kernels")

set(EMULATOR_SANITIZERS "address,undefined -g" CACHE STRING "For CUCIM_EMULATOR_SANITIZE=1")

add_library(emulator SHARED c_api.cpp compiler.cpp fiber.cpp scheduler.cpp)
target_compile_features(emulator PUBLIC cxx_std_20)
target_compile_options(emulator PRIVATE -O2 -Wall -Wextra -Werror -fno-sanitize=all)
target_include_directories(emulator PUBLIC .)
target_compile_definitions(emulator PRIVATE
  EMULATOR_COMPILER="${CMAKE_CXX_COMPILER}"
  EMULATOR_SANITIZERS="${EMULATOR_SANITIZERS}"
  EMULATOR_SOURCE_DIR="${CMAKE_CURRENT_SOURCE_DIR}"
  EMULATOR_CACHE_DIR="${EMULATOR_CACHE_DIR}")
target_link_libraries(emulator PRIVATE ${CMAKE_DL_LIBS})
