# A project of its own, since it needs NVIDIA's compiler: see `make cuda`.
cmake_minimum_required(VERSION 3.22)
project(ferrule_cuda LANGUAGES C CXX ASM)

set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CUDA_ROOT "" CACHE PATH "The folder that has bin/nvcc and include/cuda.h")
cmake_path(SET root NORMALIZE ${PROJECT_SOURCE_DIR}/../../..)
include(${root}/cmake/cuda_interface.cmake)

# A GPU runs the code for an earlier one of its major version. Later majors compile the PTX when they first load it.
foreach(version 75 80 90 100 120)
  list(APPEND targets -gencode=arch=compute_${version},code=sm_${version})
endforeach()
list(APPEND targets -gencode=arch=compute_90,code=compute_90)

file(GLOB sources CONFIGURE_DEPENDS *.cu *.cuh)
add_custom_command(
  OUTPUT kernels.fatbin
  COMMAND ${CMAKE_COMMAND} -E env CUDA_HOME=${CUDA_ROOT} ${CUDA_ROOT}/bin/nvcc --fatbin -std=c++20 -O3 --threads 0 ${targets}
          -Xptxas=--warn-on-spills,--warning-as-error -I${root}/src -I${root}/include -o kernels.fatbin
          ${PROJECT_SOURCE_DIR}/all.cu
  DEPENDS ${sources} ${cuda_interface_files}
  COMMENT "Compiling the kernels. One that spills registers is an error"
  VERBATIM)

add_library(ferrule_cuda MODULE image.S)
set_source_files_properties(image.S PROPERTIES OBJECT_DEPENDS ${PROJECT_BINARY_DIR}/kernels.fatbin)
target_compile_definitions(ferrule_cuda PRIVATE FERRULE_CUDA_INTERFACE="${cuda_interface}")
set_target_properties(ferrule_cuda PROPERTIES LINKER_LANGUAGE C)
target_link_options(ferrule_cuda PRIVATE -nostdlib)

add_subdirectory(${root}/tests/cuda/stand_in stand_in EXCLUDE_FROM_ALL)
