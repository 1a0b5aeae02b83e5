# The kernels get coverage too, so that the fuzzer is guided into them.
set(EMULATOR_SANITIZERS "fuzzer-no-link,address,undefined -fno-sanitize=function -g -O1 -Wno-unused" CACHE STRING "" FORCE)
add_subdirectory(../doubles doubles)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
foreach(source IN LISTS sources)
  cmake_path(GET source STEM name)
  add_executable(fuzz_${name} ${source})
  target_include_directories(fuzz_${name} PRIVATE ../../src ../../kernels)
  target_link_libraries(fuzz_${name} PRIVATE cucim)
  target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer -rdynamic)
endforeach()
target_include_directories(fuzz_deflate_kernels SYSTEM PRIVATE ${CUCIM_DEFLATE_INCLUDE})
