find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(pybind11 3 CONFIG REQUIRED)

execute_process(COMMAND git rev-parse HEAD WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}
                OUTPUT_VARIABLE git_commit OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
pybind11_add_module(_native NO_EXTRAS ${sources})
target_link_libraries(_native PRIVATE cucim)
set_source_files_properties(module.cpp PROPERTIES COMPILE_DEFINITIONS
  "CUCIM_VERSION=\"${PROJECT_VERSION}\";CUCIM_GIT_COMMIT=\"${git_commit}\"")
install(TARGETS _native DESTINATION cucim COMPONENT python)
