find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(pybind11 3 CONFIG REQUIRED)

execute_process(COMMAND git rev-parse HEAD WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}
                OUTPUT_VARIABLE git_commit OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
pybind11_add_module(_native NO_EXTRAS ${sources})
target_link_libraries(_native PRIVATE cucim)
target_include_directories(_native PRIVATE ../src)
# As one file, since pybind11's headers take most of the time.
set_target_properties(_native PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
target_compile_definitions(_native PRIVATE
  CUCIM_VERSION="${PROJECT_VERSION}" CUCIM_GIT_COMMIT="${git_commit}")
install(TARGETS _native DESTINATION cucim COMPONENT python)
