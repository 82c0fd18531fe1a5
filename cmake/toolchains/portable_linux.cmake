# Linux with glibc 2.28 or newer, with the GCC and the old glibc that `make` fetches from conda-forge for the processor.
# The libraries come from CMAKE_FIND_ROOT_PATH.

set(CMAKE_SYSTEM_NAME Linux)
cmake_path(SET compiler NORMALIZE ${CMAKE_CURRENT_LIST_DIR}/../../build/gcc-${CMAKE_SYSTEM_PROCESSOR})
set(CMAKE_C_COMPILER ${compiler}/bin/${CMAKE_SYSTEM_PROCESSOR}-conda-linux-gnu-gcc)
set(CMAKE_CXX_COMPILER ${compiler}/bin/${CMAKE_SYSTEM_PROCESSOR}-conda-linux-gnu-g++)

# Such a system's own C++ runtime is too old. conda-forge's specs would add the compiler's folder to the RPATH.
set(FERRULE_STATIC_RUNTIME ON)
foreach(kind EXE MODULE SHARED)
  set(CMAKE_${kind}_LINKER_FLAGS_INIT "-static-libstdc++ -static-libgcc -pthread -specs=builtin.specs")
endforeach()
include(${CMAKE_CURRENT_LIST_DIR}/cross.cmake)
