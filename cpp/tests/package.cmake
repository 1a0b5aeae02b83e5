# Installs the library, builds the example against it, and has it read a region.

set(work ${BUILD}/package-test)
file(REMOVE_RECURSE ${work})

macro(run)
  execute_process(COMMAND ${ARGN} OUTPUT_VARIABLE output COMMAND_ERROR_IS_FATAL ANY)
endmacro()

run(${CMAKE_COMMAND} --install ${BUILD} --component cpp --prefix ${work}/prefix)
run(${CMAKE_COMMAND} -S ${EXAMPLE} -B ${work}/build -DCMAKE_PREFIX_PATH=${work}/prefix
    -DCMAKE_CXX_COMPILER=${COMPILER})
run(${CMAKE_COMMAND} --build ${work}/build)

# An uncompressed RGB TIFF of two pixels: (10, 20, 30) and (50, 60, 70).
string(CONCAT tiff
  [[II*\0\16\0\0\0]] [[\12\24\36\62\74\106]] [[\7\0]]
  [[\0\1\3\0\1\0\0\0\2\0\0\0]]    # width
  [[\1\1\3\0\1\0\0\0\1\0\0\0]]    # height
  [[\2\1\3\0\1\0\0\0\10\0\0\0]]   # bits
  [[\6\1\3\0\1\0\0\0\2\0\0\0]]    # RGB
  [[\21\1\3\0\1\0\0\0\10\0\0\0]]  # offset
  [[\25\1\3\0\1\0\0\0\3\0\0\0]]   # samples
  [[\27\1\3\0\1\0\0\0\6\0\0\0]]   # bytes
  [[\0\0\0\0]])
execute_process(COMMAND printf "${tiff}" OUTPUT_FILE ${work}/two.tif COMMAND_ERROR_IS_FATAL ANY)
run(${work}/build/read_region ${work}/two.tif 0 0 2 1)
if(NOT output STREQUAL "30 40 50 \n")
  message(FATAL_ERROR "The example printed '${output}'")
endif()
