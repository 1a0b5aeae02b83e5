# Installs the C++ library for find_package(cucim).

include(CMakePackageConfigHelpers)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/cucim)
write_basic_package_version_file(cucim-config-version.cmake COMPATIBILITY SameMajorVersion)

install(TARGETS cucim EXPORT cucim-targets COMPONENT cpp)
install(DIRECTORY include/ TYPE INCLUDE COMPONENT cpp)
install(EXPORT cucim-targets NAMESPACE cucim:: DESTINATION ${package_folder} COMPONENT cpp)
install(FILES cmake/cucim-config.cmake ${CMAKE_CURRENT_BINARY_DIR}/cucim-config-version.cmake
        DESTINATION ${package_folder} COMPONENT cpp)
