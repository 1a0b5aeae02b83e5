cmake_minimum_required(VERSION 3.20)

file(STRINGS pyproject.toml version_line REGEX "^version = ")
string(REGEX MATCH "[0-9.]+" version "${version_line}")
project(cucim VERSION ${version} LANGUAGES CXX)

option(CUCIM_PYTHON "Build the Python extension" OFF)
option(CUCIM_TESTS "Build the C++ tests" OFF)
option(CUCIM_FUZZ "Build the libFuzzer targets; needs clang" OFF)
set(CUCIM_CODECS found CACHE STRING "Which codec libraries to link: found, required or none")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
add_compile_options(-Wall -Wextra)
# GCC gives this for any std::optional that is moved in optimised code.
add_compile_options($<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>)

if(CUCIM_FUZZ)
  add_compile_options(-fsanitize=fuzzer-no-link,address,undefined -fno-sanitize-recover=all)
  add_compile_options(-fno-sanitize=function)  # handles are opaque pointers of our own types
  add_link_options(-fsanitize=address,undefined)
endif()
if(CUCIM_TESTS)
  enable_testing()
endif()
add_subdirectory(cpp)
