# Embeds the kernels' source in the library, which compiles it for the GPU that it meets.

file(GLOB kernels CONFIGURE_DEPENDS kernels/*.cu)
file(GLOB headers CONFIGURE_DEPENDS kernels/*.cuh)
# The prelude comes first. The others follow in the order of their names.
list(PREPEND headers ${CMAKE_CURRENT_SOURCE_DIR}/kernels/prelude.cuh)
list(REMOVE_DUPLICATES headers)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${kernels} ${headers})

function(read_kernel_file path text_variable)
  cmake_path(GET path FILENAME name)
  file(READ ${path} text)
  set(${text_variable} "#line 1 \"${name}\"\n${text}" PARENT_SCOPE)
endfunction()

foreach(header IN LISTS headers)
  read_kernel_file(${header} text)
  string(APPEND KERNEL_HEADERS "${text}")
endforeach()
foreach(kernel IN LISTS kernels)
  cmake_path(GET kernel STEM name)
  read_kernel_file(${kernel} text)
  string(APPEND KERNEL_TABLE "{\"${name}\", R\"kernel(${text})kernel\"},\n")
endforeach()

configure_file(src/gpu/kernel_sources.cpp.in kernel_sources.cpp @ONLY)
target_sources(cucim PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/kernel_sources.cpp)
