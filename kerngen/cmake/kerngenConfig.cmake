# What find_package(kerngen) reads. It sets KERNGEN to the command, and defines kerngen_add_model.
# The wheel puts a copy in share/cmake/kerngen, which takes the function from the package that the command runs.

if(CMAKE_VERSION VERSION_LESS 3.19)
  set(kerngen_FOUND FALSE)
  set(kerngen_NOT_FOUND_MESSAGE "kerngen_add_model needs CMake 3.19 or later.")
  return()
endif()

# The environment's prefix, as seen from share/cmake/kerngen and from site-packages.
find_program(KERNGEN kerngen
  HINTS "${CMAKE_CURRENT_LIST_DIR}/../../.." "${CMAKE_CURRENT_LIST_DIR}/../../../../.."
        "${CMAKE_CURRENT_LIST_DIR}/../../../.."
  PATH_SUFFIXES bin Scripts
  DOC "The kerngen command")
if(NOT KERNGEN)
  set(kerngen_FOUND FALSE)
  set(kerngen_NOT_FOUND_MESSAGE "The kerngen command is not on the PATH. Give its path with -DKERNGEN=...")
  return()
endif()

if(EXISTS "${CMAKE_CURRENT_LIST_DIR}/add_model.cmake")
  include("${CMAKE_CURRENT_LIST_DIR}/add_model.cmake")
  return()
endif()

# Starting Python takes a second or two, so the answer is kept.
if(NOT "${_KERNGEN_ASKED}" STREQUAL "${KERNGEN}" OR NOT EXISTS "${_KERNGEN_FOLDER}/add_model.cmake")
  execute_process(COMMAND "${KERNGEN}" --cmake-dir
    OUTPUT_VARIABLE _kerngen_answer OUTPUT_STRIP_TRAILING_WHITESPACE ENCODING UTF-8 COMMAND_ERROR_IS_FATAL ANY)
  set(_KERNGEN_FOLDER "${_kerngen_answer}" CACHE INTERNAL "")
  set(_KERNGEN_ASKED "${KERNGEN}" CACHE INTERNAL "")
endif()
include("${_KERNGEN_FOLDER}/add_model.cmake")
