# A driver for tests, which runs the kernels' sources on the CPU. It is never installed.

add_library(stand_in SHARED devices.cpp entry_points.cpp graphs.cpp machine.cpp memory.cpp threads.cpp)
set_target_properties(stand_in PROPERTIES OUTPUT_NAME cuda SOVERSION 1 CXX_STANDARD 20)
set(KERNEL_ROOT ${root}/src CACHE PATH "The folder that has cuda/kernels")
target_include_directories(stand_in PRIVATE ${KERNEL_ROOT} ${root}/src ${root}/include)
target_include_directories(stand_in SYSTEM PRIVATE ${CUDA_ROOT}/include)
# Fibres jump between stacks, which the fortified longjmp refuses. Kernels read shared memory as several types.
target_compile_options(stand_in PRIVATE -O2 -Wall -Wextra -Wno-unknown-pragmas -Wno-maybe-uninitialized -U_FORTIFY_SOURCE
                                        -fcf-protection=none -fno-strict-aliasing -ftls-model=initial-exec)
