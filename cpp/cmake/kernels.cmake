# Embeds the kernels' source in the library, which compiles it for the GPU that it meets.

set(folder ${CMAKE_CURRENT_SOURCE_DIR}/kernels)
file(GLOB_RECURSE names CONFIGURE_DEPENDS RELATIVE ${folder} kernels/*.cu kernels/*.cuh)
foreach(name IN LISTS names)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${folder}/${name})
  file(READ ${folder}/${name} text)
  string(APPEND KERNEL_FILES "{\"${name}\", R\"kernel(${text})kernel\"},\n")
endforeach()

configure_file(src/gpu/kernel_files.cpp.in kernel_files.cpp @ONLY)
target_sources(cucim PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/kernel_files.cpp)
