include(GNUInstallDirs)
find_package(Threads REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.cpp)
list(FILTER sources EXCLUDE REGEX "/codec/linked/[^/]*$")  # codecs.cmake chooses among these
add_library(cucim STATIC ${sources})
add_library(cucim::cucim ALIAS cucim)
target_compile_features(cucim PUBLIC cxx_std_20)
target_include_directories(cucim
  PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
         $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>
  PRIVATE src kernels)
target_link_libraries(cucim PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
set_target_properties(cucim PROPERTIES CXX_VISIBILITY_PRESET hidden)

include(cmake/codecs.cmake)
include(cmake/kernels.cmake)
include(cmake/package.cmake)

if(CUCIM_PYTHON)
  add_subdirectory(bindings)
endif()
if(CUCIM_TESTS)
  add_subdirectory(tests)
endif()
if(CUCIM_FUZZ)
  add_subdirectory(tests/fuzz)
endif()
